//! Every call that is recorded, and how. See [`wrappers`] for the form of a row.
//!
//! `n` is a count, `ty` a datatype and `at` an offset. A final `s` makes an array of them, and a
//! first `r` or `t` puts them on the receiving or the target side. A row says which parameters are
//! pointers that its handler may read, as in `reqs.handles(n)`.

use trace_format::Direction;
use trace_format::Relation::{Accumulate, Get, Put};

use crate::argument::Arg;
use crate::calls::Share::{Each, Mixed, One, Own, Reduced, Scattered};
use crate::calls::{Data, Done, Parts, Source, To};
use crate::communicators::Kind::{Communicator, File, Window};
use crate::wrap::wrappers;

wrappers! {
    // The run
    MPI_Finalize() => finalize();
    MPI_Session_finalize(session) => finalize_session(session.one_handle());
    MPI_Abort(comm, code) => abort(comm);
    MPI_Pcontrol(level) => control(level);

    // Point to point
    MPI_Send + _c(buf, n, ty, to, tag, comm) => send(comm, To(n, ty, to, tag));
    MPI_Bsend + _c(buf, n, ty, to, tag, comm) => send(comm, To(n, ty, to, tag));
    MPI_Rsend + _c(buf, n, ty, to, tag, comm) => send(comm, To(n, ty, to, tag));
    MPI_Ssend + _c(buf, n, ty, to, tag, comm) => send(comm, To(n, ty, to, tag));
    MPI_Isend + _c(buf, n, ty, to, tag, comm, req) => start_send(comm, To(n, ty, to, tag));
    MPI_Ibsend + _c(buf, n, ty, to, tag, comm, req) => start_send(comm, To(n, ty, to, tag));
    MPI_Irsend + _c(buf, n, ty, to, tag, comm, req) => start_send(comm, To(n, ty, to, tag));
    MPI_Issend + _c(buf, n, ty, to, tag, comm, req) => start_send(comm, To(n, ty, to, tag));
    MPI_Send_init + _c(buf, n, ty, to, tag, comm, req) => prepare_send(comm, To(n, ty, to, tag));
    MPI_Bsend_init + _c(buf, n, ty, to, tag, comm, req) => prepare_send(comm, To(n, ty, to, tag));
    MPI_Rsend_init + _c(buf, n, ty, to, tag, comm, req) => prepare_send(comm, To(n, ty, to, tag));
    MPI_Ssend_init + _c(buf, n, ty, to, tag, comm, req) => prepare_send(comm, To(n, ty, to, tag));
    MPI_Recv + _c(buf, n, ty, from, tag, comm, status)
        => receive(comm, Source(from, tag, Data(n, ty)));
    MPI_Irecv + _c(buf, n, ty, from, tag, comm, req)
        => post(comm, Source(from, tag, Data(n, ty)));
    MPI_Recv_init + _c(buf, n, ty, from, tag, comm, req)
        => prepare_receive(comm, Source(from, tag, Data(n, ty)));
    MPI_Sendrecv + _c(buf, n, ty, to, tag, rbuf, rn, rty, from, rtag, comm, status)
        => exchange(comm, Some(To(n, ty, to, tag)), Source(from, rtag, Data(rn, rty)));
    MPI_Sendrecv_replace + _c(buf, n, ty, to, tag, from, rtag, comm, status)
        => exchange(comm, Some(To(n, ty, to, tag)), Source(from, rtag, Data(n, ty)));
    MPI_Isendrecv + _c(buf, n, ty, to, tag, rbuf, rn, rty, from, rtag, comm, req)
        => start_exchange(comm, To(n, ty, to, tag), Source(from, rtag, Data(rn, rty)));
    MPI_Isendrecv_replace + _c(buf, n, ty, to, tag, from, rtag, comm, req)
        => start_exchange(comm, To(n, ty, to, tag), Source(from, rtag, Data(n, ty)));
    MPI_Start(req) => start(req.one_handle());
    MPI_Startall(n, reqs) => start(reqs.handles(n));
    MPI_Probe(from, tag, comm, status) => probe(comm, Source(from, tag, Data::NONE), None);
    MPI_Iprobe(from, tag, comm, flag, status)
        => try_probe(comm, Source(from, tag, Data::NONE), flag.one_int(), None);
    MPI_Mprobe(from, tag, comm, msg, status)
        => probe(comm, Source(from, tag, Data::NONE), Some(msg.one_handle()));
    MPI_Improbe(from, tag, comm, flag, msg, status)
        => try_probe(comm, Source(from, tag, Data::NONE), flag.one_int(), Some(msg.one_handle()));
    MPI_Mrecv + _c(buf, n, ty, msg, status) => receive_probed(msg.one_handle(), Data(n, ty));
    MPI_Imrecv + _c(buf, n, ty, msg, req) => post_probed(msg.one_handle(), Data(n, ty));
    MPI_Type_free(ty) => free_datatype(ty.one_handle());
    MPI_Buffer_attach + _c(buf, size) => plain();
    MPI_Buffer_detach + _c(buf, size) => plain();
    MPI_Psend_init(buf, parts, n, ty, to, tag, comm, info, req)
        => prepare_partitioned(Direction::Send, comm, Parts(parts, Data(n, ty)), [to, tag]);
    MPI_Precv_init(buf, parts, n, ty, from, tag, comm, info, req)
        => prepare_partitioned(Direction::Receive, comm, Parts(parts, Data(n, ty)), [from, tag]);
    MPI_Pready(part, req) => mark_ready(1, req);
    MPI_Pready_range(first, last, req)
        => mark_ready(i64::from(last.int()) - i64::from(first.int()) + 1, req);
    MPI_Pready_list(n, parts, req) => mark_ready(n.int().into(), req);
    MPI_Parrived(req, part, flag) => test_flag(flag.one_int());

    // Completion
    MPI_Wait(req, status) => wait(req.one_handle(), Done::All);
    MPI_Test(req, flag, status) => test(req.one_handle(), Done::AllIf(flag.one_int()));
    MPI_Waitall(n, reqs, statuses) => wait(reqs.handles(n), Done::All);
    MPI_Testall(n, reqs, flag, statuses) => test(reqs.handles(n), Done::AllIf(flag.one_int()));
    MPI_Waitany(n, reqs, index, status) => wait(reqs.handles(n), Done::One(index.one_int()));
    MPI_Testany(n, reqs, index, flag, status) => test(reqs.handles(n), Done::One(index.one_int()));
    MPI_Waitsome(n, reqs, done, indices, statuses)
        => wait(reqs.handles(n), Done::Some(done.one_int(), indices.ints(n)));
    MPI_Testsome(n, reqs, done, indices, statuses)
        => test(reqs.handles(n), Done::Some(done.one_int(), indices.ints(n)));
    MPI_Cancel(req) => cancel(req.one_handle());
    MPI_Request_free(req) => free_request(req.one_handle());
    MPI_Request_get_status(req, flag, status)
        => test(Arg::from(&req).one_handle(), Done::AllIf(flag.one_int()));
    MPI_Request_get_status_all(n, reqs, flag, statuses)
        => test(reqs.handles(n), Done::AllIf(flag.one_int()));
    MPI_Request_get_status_any(n, reqs, index, flag, status)
        => test(reqs.handles(n), Done::One(index.one_int()));
    MPI_Request_get_status_some(n, reqs, done, indices, statuses)
        => test(reqs.handles(n), Done::Some(done.one_int(), indices.ints(n)));
    MPI_Test_cancelled(status, flag) => ask(None);

    // Collectives, each in its three forms
    MPI_Barrier / MPI_Ibarrier / MPI_Barrier_init(comm) => synchronize(comm);
    MPI_Bcast / MPI_Ibcast / MPI_Bcast_init + _c(buf, n, ty, root, comm)
        => rooted(comm, root, One(n, ty));
    MPI_Reduce / MPI_Ireduce / MPI_Reduce_init + _c(buf, rbuf, n, ty, op, root, comm)
        => rooted(comm, root, Reduced(n, ty, op));
    MPI_Gather / MPI_Igather / MPI_Gather_init + _c(buf, n, ty, rbuf, rn, rty, root, comm)
        => gather(comm, root, One(n, ty), One(rn, rty));
    MPI_Gatherv / MPI_Igatherv / MPI_Gatherv_init + _c(buf, n, ty, rbuf, rns, rats, rty, root, comm)
        => gather(comm, root, One(n, ty), Own(rns.each(), rty));
    MPI_Scatter / MPI_Iscatter / MPI_Scatter_init + _c(buf, n, ty, rbuf, rn, rty, root, comm)
        => scatter(comm, root, One(n, ty), One(rn, rty));
    MPI_Scatterv / MPI_Iscatterv / MPI_Scatterv_init + _c(buf, ns, ats, ty, rbuf, rn, rty, root,
        comm) => scatter(comm, root, Each(ns.each(), ty), One(rn, rty));
    MPI_Allgather / MPI_Iallgather / MPI_Allgather_init + _c(buf, n, ty, rbuf, rn, rty, comm)
        => all(comm, One(n, ty).or_in_place(buf, One(rn, rty)));
    MPI_Allgatherv / MPI_Iallgatherv / MPI_Allgatherv_init + _c(buf, n, ty, rbuf, rns, rats, rty,
        comm) => all(comm, One(n, ty).or_in_place(buf, Own(rns.each(), rty)));
    MPI_Alltoall / MPI_Ialltoall / MPI_Alltoall_init + _c(buf, n, ty, rbuf, rn, rty, comm)
        => all(comm, One(n, ty).or_in_place(buf, One(rn, rty)));
    MPI_Alltoallv / MPI_Ialltoallv / MPI_Alltoallv_init + _c(buf, ns, ats, ty, rbuf, rns, rats,
        rty, comm)
        => all(comm, Each(ns.each(), ty).or_in_place(buf, Each(rns.each(), rty)));
    MPI_Alltoallw / MPI_Ialltoallw / MPI_Alltoallw_init + _c(buf, ns, ats, tys, rbuf, rns, rats,
        rtys, comm)
        => all(comm, Mixed(ns.each(), tys.each())
            .or_in_place(buf, Mixed(rns.each(), rtys.each())));
    MPI_Allreduce / MPI_Iallreduce / MPI_Allreduce_init + _c(buf, rbuf, n, ty, op, comm)
        => all(comm, Reduced(n, ty, op));
    MPI_Scan / MPI_Iscan / MPI_Scan_init + _c(buf, rbuf, n, ty, op, comm)
        => all(comm, Reduced(n, ty, op));
    MPI_Exscan / MPI_Iexscan / MPI_Exscan_init + _c(buf, rbuf, n, ty, op, comm)
        => all(comm, Reduced(n, ty, op));
    MPI_Reduce_scatter_block / MPI_Ireduce_scatter_block / MPI_Reduce_scatter_block_init + _c(buf,
        rbuf, n, ty, op, comm) => all(comm, Reduced(n, ty, op));
    MPI_Reduce_scatter / MPI_Ireduce_scatter / MPI_Reduce_scatter_init + _c(buf, rbuf, ns, ty, op,
        comm) => all(comm, Scattered(ns.each(), ty));
    MPI_Neighbor_allgather / MPI_Ineighbor_allgather / MPI_Neighbor_allgather_init + _c(buf, n,
        ty, rbuf, rn, rty, comm) => neighbors(comm, One(n, ty));
    MPI_Neighbor_allgatherv / MPI_Ineighbor_allgatherv / MPI_Neighbor_allgatherv_init + _c(buf, n,
        ty, rbuf, rns, rats, rty, comm) => neighbors(comm, One(n, ty));
    MPI_Neighbor_alltoall / MPI_Ineighbor_alltoall / MPI_Neighbor_alltoall_init + _c(buf, n, ty,
        rbuf, rn, rty, comm) => neighbors(comm, One(n, ty));
    MPI_Neighbor_alltoallv / MPI_Ineighbor_alltoallv / MPI_Neighbor_alltoallv_init + _c(buf, ns,
        ats, ty, rbuf, rns, rats, rty, comm) => neighbors(comm, Each(ns.each(), ty));
    MPI_Neighbor_alltoallw / MPI_Ineighbor_alltoallw / MPI_Neighbor_alltoallw_init + _c(buf, ns,
        ats, tys, rbuf, rns, rats, rtys, comm)
        => neighbors(comm, Mixed(ns.each(), tys.each()));

    // Communicators
    MPI_Comm_create(comm, group, new) => create(comm, new.one_handle());
    MPI_Comm_dup(comm, new) => share(Communicator, comm, new.one_handle());
    MPI_Comm_dup_with_info(comm, info, new) => share(Communicator, comm, new.one_handle());
    MPI_Comm_split(comm, color, key, new) => create(comm, new.one_handle());
    MPI_Comm_split_type(comm, kind, key, info, new) => create(comm, new.one_handle());
    MPI_Intercomm_merge(comm, high, new) => create(comm, new.one_handle());
    MPI_Comm_create_group(comm, group, tag, new)
        => create_tagged(comm, &tag.int().to_ne_bytes(), new.one_handle());
    MPI_Comm_idup(comm, new, req) => start_copy(comm, new.one_handle());
    MPI_Comm_idup_with_info(comm, info, new, req) => start_copy(comm, new.one_handle());
    MPI_Comm_create_from_group(group, tag, info, handler, new)
        => create_from_groups(tag.text(), new.one_handle());
    MPI_Intercomm_create_from_groups(group, leader, remote, remote_leader, tag, info, handler, new)
        => create_from_groups(tag.text(), new.one_handle());
    MPI_Intercomm_create(comm, leader, bridge, remote_leader, tag, new)
        => connect(comm, new.one_handle());
    MPI_Comm_free(comm) => free(Communicator, comm.one_handle());
    MPI_Comm_disconnect(comm) => free(Communicator, comm.one_handle());
    MPI_Comm_compare(comm, other, result) => ask(Some(comm));
    MPI_Comm_group(comm, group) => on(comm);
    MPI_Comm_rank(comm, rank) => ask(Some(comm));
    MPI_Comm_size(comm, size) => ask(Some(comm));
    MPI_Comm_remote_group(comm, group) => on(comm);
    MPI_Comm_remote_size(comm, size) => ask(Some(comm));
    MPI_Comm_test_inter(comm, flag) => ask(Some(comm));
    MPI_Comm_set_name(comm, name) => on(comm);
    MPI_Comm_get_name(comm, name, length) => ask(Some(comm));
    MPI_Comm_set_info(comm, info) => on(comm);
    MPI_Comm_get_info(comm, info) => on(comm);

    // Topologies
    MPI_Cart_create(comm, n, dims, periods, reorder, new) => create(comm, new.one_handle());
    MPI_Cart_sub(comm, kept, new) => create(comm, new.one_handle());
    MPI_Graph_create(comm, n, index, edges, reorder, new) => create(comm, new.one_handle());
    MPI_Dist_graph_create(comm, n, sources, degrees, targets, weights, info, reorder, new)
        => create(comm, new.one_handle());
    MPI_Dist_graph_create_adjacent(comm, n, sources, weights, m, targets, target_weights, info,
        reorder, new) => create(comm, new.one_handle());
    MPI_Cart_coords(comm, rank, n, coords) => ask(Some(comm));
    MPI_Cart_get(comm, n, dims, periods, coords) => ask(Some(comm));
    MPI_Cart_map(comm, n, dims, periods, rank) => ask(Some(comm));
    MPI_Cart_rank(comm, coords, rank) => ask(Some(comm));
    MPI_Cart_shift(comm, direction, distance, from, to) => ask(Some(comm));
    MPI_Cartdim_get(comm, n) => ask(Some(comm));
    MPI_Graph_get(comm, n, m, index, edges) => ask(Some(comm));
    MPI_Graph_map(comm, n, index, edges, rank) => ask(Some(comm));
    MPI_Graph_neighbors(comm, rank, n, neighbors) => ask(Some(comm));
    MPI_Graph_neighbors_count(comm, rank, n) => ask(Some(comm));
    MPI_Graphdims_get(comm, nodes, edges) => ask(Some(comm));
    MPI_Dist_graph_neighbors(comm, n, sources, weights, m, targets, target_weights)
        => ask(Some(comm));
    MPI_Topo_test(comm, kind) => ask(Some(comm));
    MPI_Dims_create(nodes, n, dims) => ask(None);

    // Other processes
    MPI_Comm_spawn(command, argv, n, info, root, comm, new, codes) => on(comm);
    MPI_Comm_spawn_multiple(n, commands, argvs, ns, infos, root, comm, new, codes) => on(comm);
    MPI_Comm_accept(port, info, root, comm, new) => connect(comm, new.one_handle());
    MPI_Comm_connect(port, info, root, comm, new) => connect(comm, new.one_handle());
    MPI_Comm_join(socket, new) => plain();
    MPI_Comm_get_parent(parent) => ask(None);
    MPI_Open_port(info, port) => plain();
    MPI_Close_port(port) => plain();
    MPI_Lookup_name(service, info, port) => plain();
    MPI_Publish_name(service, info, port) => plain();
    MPI_Unpublish_name(service, info, port) => plain();

    // Files
    MPI_File_open(comm, name, mode, info, file) => share(File, comm, file.one_file());
    MPI_File_read + _c(file, buf, n, ty, status) => transfer(file, Data(n, ty));
    MPI_File_iread + _c(file, buf, n, ty, req) => start_transfer(file, Data(n, ty));
    MPI_File_read_all + _c(file, buf, n, ty, status) => transfer(file, Data(n, ty));
    MPI_File_iread_all + _c(file, buf, n, ty, req) => start_collective_transfer(file, Data(n, ty));
    MPI_File_read_all_begin + _c(file, buf, n, ty) => start_transfer(file, Data(n, ty));
    MPI_File_read_all_end(file, buf, status) => on_file(file);
    MPI_File_read_shared + _c(file, buf, n, ty, status) => transfer(file, Data(n, ty));
    MPI_File_iread_shared + _c(file, buf, n, ty, req) => start_transfer(file, Data(n, ty));
    MPI_File_read_ordered + _c(file, buf, n, ty, status) => transfer(file, Data(n, ty));
    MPI_File_read_ordered_begin + _c(file, buf, n, ty) => start_transfer(file, Data(n, ty));
    MPI_File_read_ordered_end(file, buf, status) => on_file(file);
    MPI_File_read_at + _c(file, at, buf, n, ty, status) => transfer(file, Data(n, ty));
    MPI_File_iread_at + _c(file, at, buf, n, ty, req) => start_transfer(file, Data(n, ty));
    MPI_File_read_at_all + _c(file, at, buf, n, ty, status) => transfer(file, Data(n, ty));
    MPI_File_iread_at_all + _c(file, at, buf, n, ty, req)
        => start_collective_transfer(file, Data(n, ty));
    MPI_File_read_at_all_begin + _c(file, at, buf, n, ty) => start_transfer(file, Data(n, ty));
    MPI_File_read_at_all_end(file, buf, status) => on_file(file);
    MPI_File_write + _c(file, buf, n, ty, status) => transfer(file, Data(n, ty));
    MPI_File_iwrite + _c(file, buf, n, ty, req) => start_transfer(file, Data(n, ty));
    MPI_File_write_all + _c(file, buf, n, ty, status) => transfer(file, Data(n, ty));
    MPI_File_iwrite_all + _c(file, buf, n, ty, req) => start_collective_transfer(file, Data(n, ty));
    MPI_File_write_all_begin + _c(file, buf, n, ty) => start_transfer(file, Data(n, ty));
    MPI_File_write_all_end(file, buf, status) => on_file(file);
    MPI_File_write_shared + _c(file, buf, n, ty, status) => transfer(file, Data(n, ty));
    MPI_File_iwrite_shared + _c(file, buf, n, ty, req) => start_transfer(file, Data(n, ty));
    MPI_File_write_ordered + _c(file, buf, n, ty, status) => transfer(file, Data(n, ty));
    MPI_File_write_ordered_begin + _c(file, buf, n, ty) => start_transfer(file, Data(n, ty));
    MPI_File_write_ordered_end(file, buf, status) => on_file(file);
    MPI_File_write_at + _c(file, at, buf, n, ty, status) => transfer(file, Data(n, ty));
    MPI_File_iwrite_at + _c(file, at, buf, n, ty, req) => start_transfer(file, Data(n, ty));
    MPI_File_write_at_all + _c(file, at, buf, n, ty, status) => transfer(file, Data(n, ty));
    MPI_File_iwrite_at_all + _c(file, at, buf, n, ty, req)
        => start_collective_transfer(file, Data(n, ty));
    MPI_File_write_at_all_begin + _c(file, at, buf, n, ty) => start_transfer(file, Data(n, ty));
    MPI_File_write_at_all_end(file, buf, status) => on_file(file);
    MPI_File_close(file) => free(File, file.one_file());
    MPI_File_delete(name, info) => plain();
    MPI_File_sync(file) => on_file(file);
    MPI_File_preallocate(file, size) => on_file(file);
    MPI_File_set_size(file, size) => on_file(file);
    MPI_File_get_size(file, size) => on_file(file);
    MPI_File_get_group(file, group) => on_file(file);
    MPI_File_get_amode(file, mode) => on_file(file);
    MPI_File_set_info(file, info) => on_file(file);
    MPI_File_get_info(file, info) => on_file(file);
    MPI_File_set_view(file, at, ty, file_ty, representation, info) => on_file(file);
    MPI_File_get_view(file, at, ty, file_ty, representation) => on_file(file);
    MPI_File_seek(file, at, whence) => on_file(file);
    MPI_File_seek_shared(file, at, whence) => on_file(file);
    MPI_File_get_position(file, at) => on_file(file);
    MPI_File_get_position_shared(file, at) => on_file(file);
    MPI_File_get_byte_offset(file, at, byte) => on_file(file);
    MPI_File_get_type_extent + _c(file, ty, extent) => on_file(file);
    MPI_File_set_atomicity(file, flag) => on_file(file);
    MPI_File_get_atomicity(file, flag) => on_file(file);
    MPI_File_create_errhandler(function, handler) => plain();
    MPI_File_set_errhandler(file, handler) => on_file(file);
    MPI_File_get_errhandler(file, handler) => on_file(file);
    MPI_File_call_errhandler(file, code) => on_file(file);
    MPI_Register_datarep + _c(name, read, write, extent, state) => plain();

    // One-sided
    MPI_Win_create + _c(base, size, unit, info, comm, win) => share(Window, comm, win.one_handle());
    MPI_Win_allocate + _c(size, unit, info, comm, base, win)
        => share(Window, comm, win.one_handle());
    MPI_Win_allocate_shared + _c(size, unit, info, comm, base, win)
        => share(Window, comm, win.one_handle());
    MPI_Win_create_dynamic(info, comm, win) => share(Window, comm, win.one_handle());
    MPI_Put + _c(buf, n, ty, target, at, tn, tty, win) => access(win, Put, target, Data(n, ty));
    MPI_Rput + _c(buf, n, ty, target, at, tn, tty, win, req)
        => access(win, Put, target, Data(n, ty));
    MPI_Get + _c(buf, n, ty, target, at, tn, tty, win) => access(win, Get, target, Data(n, ty));
    MPI_Rget + _c(buf, n, ty, target, at, tn, tty, win, req)
        => access(win, Get, target, Data(n, ty));
    MPI_Accumulate + _c(buf, n, ty, target, at, tn, tty, op, win)
        => access(win, Accumulate, target, Data(n, ty));
    MPI_Raccumulate + _c(buf, n, ty, target, at, tn, tty, op, win, req)
        => access(win, Accumulate, target, Data(n, ty));
    MPI_Get_accumulate + _c(buf, n, ty, rbuf, rn, rty, target, at, tn, tty, op, win)
        => access(win, Accumulate, target, Data(tn, tty));
    MPI_Rget_accumulate + _c(buf, n, ty, rbuf, rn, rty, target, at, tn, tty, op, win, req)
        => access(win, Accumulate, target, Data(tn, tty));
    MPI_Fetch_and_op(buf, rbuf, ty, target, at, op, win)
        => access(win, Accumulate, target, Data(Arg(1), ty));
    MPI_Compare_and_swap(buf, expected, rbuf, ty, target, at, win)
        => access(win, Accumulate, target, Data(Arg(1), ty));
    MPI_Win_fence(hints, win) => on_window(win);
    MPI_Win_start(group, hints, win) => open_epoch(win, group);
    MPI_Win_complete(win) => on_window(win);
    MPI_Win_post(group, hints, win) => open_epoch(win, group);
    MPI_Win_wait(win) => on_window(win);
    MPI_Win_test(win, flag) => test_window(win, flag.one_int());
    MPI_Win_lock(kind, rank, hints, win) => lock(win, kind, rank);
    MPI_Win_unlock(rank, win) => synchronize_with(win, rank);
    MPI_Win_lock_all(hints, win) => on_window(win);
    MPI_Win_unlock_all(win) => on_window(win);
    MPI_Win_flush(rank, win) => synchronize_with(win, rank);
    MPI_Win_flush_all(win) => on_window(win);
    MPI_Win_flush_local(rank, win) => synchronize_with(win, rank);
    MPI_Win_flush_local_all(win) => on_window(win);
    MPI_Win_sync(win) => on_window(win);
    MPI_Win_attach(win, base, size) => on_window(win);
    MPI_Win_detach(win, base) => on_window(win);
    MPI_Win_get_group(win, group) => on_window(win);
    MPI_Win_set_name(win, name) => on_window(win);
    MPI_Win_get_name(win, name, length) => on_window(win);
    MPI_Win_free(win) => free(Window, win.one_handle());
    MPI_Alloc_mem(size, info, base) => plain();
    MPI_Free_mem(base) => plain();
}

#[cfg(test)]
mod tests {
    use std::env;
    use std::process::Command;

    use super::ROWS;

    /// A row has no types to get wrong, but it must have the right number of parameters, and
    /// those that handlers read in the right places.
    #[test]
    #[ignore = "needs MPI"]
    fn every_row_agrees_with_the_header() {
        let arguments = ["-E", "-P", "-include", "mpi.h", "-x", "c", "/dev/null"];
        let mpicc = env::var_os("MPICC").expect("set MPICC");
        let header = Command::new(mpicc).args(arguments).output().unwrap();
        let header = String::from_utf8(header.stdout).unwrap();
        let mut checked = 0;
        for &(names, parameters, has_twins) in ROWS {
            for (name, more) in names.iter().zip([&[][..], &["req"], &["info", "req"]]) {
                for suffix in &["", "_c"][..1 + usize::from(has_twins)] {
                    // An older MPI lacks the newer functions.
                    if let Some((_, rest)) = header.split_once(&format!(" P{name}{suffix}(")) {
                        check(name, &[parameters, more].concat(), rest.split_once(')').unwrap().0);
                        checked += 1;
                    }
                }
            }
        }
        assert!(checked > 200, "{checked}");
    }

    fn check(name: &str, parameters: &[&str], declared: &str) {
        let declared = declared.split(',').map(str::trim);
        let declared: Vec<_> = declared.filter(|it| !["void", "..."].contains(it)).collect();
        assert_eq!(parameters.len(), declared.len(), "{name}");
        for (&ours, declared) in parameters.iter().zip(declared) {
            let expected = match ours {
                "comm" | "new" => "MPI_Comm",
                "status" | "statuses" => "MPI_Status",
                "ty" | "rty" | "tty" | "tys" | "rtys" => "MPI_Datatype",
                "req" | "reqs" => "MPI_Request",
                "win" => "MPI_Win",
                "file" => "MPI_File",
                "tag" | "rtag" => "tag",
                "root" => "root",
                "msg" => "MPI_Message",
                "session" => "MPI_Session",
                _ => "",
            };
            assert!(declared.contains(expected), "{name}: {ours} is {declared}");
            let pointers = ["new", "reqs", "flag", "index", "done", "indices", "msg", "session"];
            let arrays = ["ns", "rns", "tys", "rtys", "status", "statuses"];
            if pointers.contains(&ours) && !name.ends_with("set_atomicity")
                || arrays.contains(&ours)
            {
                assert!(declared.contains(['*', '[']), "{name}: {ours} is {declared}");
            }
        }
    }
}
