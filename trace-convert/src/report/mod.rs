//! Where the time went, and who waited for whom.
