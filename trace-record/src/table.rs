//! Every call that is recorded, and how. See [`wrappers`] for the form of a row.
//!
//! `n` is a count, `ty` a datatype and `at` an offset. A final `s` makes an array of them, and a
//! first `r` or `t` puts them on the receiving or the target side.

use crate::argument::Arg;
use crate::calls::Share::{Each, Mixed, One, Own, Scattered};
use crate::calls::{Data, Done, Source, To};
use crate::wrap::wrappers;

wrappers! {
    // The run
    MPI_Finalize() => finalize();
    MPI_Abort(comm, code) => on(comm);
    MPI_Pcontrol(level) => control(level);

    // Point to point
    MPI_Send + _c(buf, n, ty, to, tag, comm) => send(comm, To(n, ty, to, tag));
    MPI_Bsend + _c(buf, n, ty, to, tag, comm) => send(comm, To(n, ty, to, tag));
    MPI_Rsend + _c(buf, n, ty, to, tag, comm) => send(comm, To(n, ty, to, tag));
    MPI_Ssend + _c(buf, n, ty, to, tag, comm) => send(comm, To(n, ty, to, tag));
    MPI_Isend + _c(buf, n, ty, to, tag, comm, req) => send(comm, To(n, ty, to, tag));
    MPI_Ibsend + _c(buf, n, ty, to, tag, comm, req) => send(comm, To(n, ty, to, tag));
    MPI_Irsend + _c(buf, n, ty, to, tag, comm, req) => send(comm, To(n, ty, to, tag));
    MPI_Issend + _c(buf, n, ty, to, tag, comm, req) => send(comm, To(n, ty, to, tag));
    MPI_Send_init + _c(buf, n, ty, to, tag, comm, req)
        => prepare_send(comm, To(n, ty, to, tag), req);
    MPI_Bsend_init + _c(buf, n, ty, to, tag, comm, req)
        => prepare_send(comm, To(n, ty, to, tag), req);
    MPI_Rsend_init + _c(buf, n, ty, to, tag, comm, req)
        => prepare_send(comm, To(n, ty, to, tag), req);
    MPI_Ssend_init + _c(buf, n, ty, to, tag, comm, req)
        => prepare_send(comm, To(n, ty, to, tag), req);
    MPI_Recv + _c(buf, n, ty, from, tag, comm, status) => receive(comm, Source(from, tag), status);
    MPI_Irecv + _c(buf, n, ty, from, tag, comm, req) => post(comm, Source(from, tag), req);
    MPI_Recv_init + _c(buf, n, ty, from, tag, comm, req)
        => prepare_receive(comm, Source(from, tag), req);
    MPI_Sendrecv + _c(buf, n, ty, to, tag, rbuf, rn, rty, from, rtag, comm, status)
        => exchange(comm, To(n, ty, to, tag), Source(from, rtag), status);
    MPI_Sendrecv_replace + _c(buf, n, ty, to, tag, from, rtag, comm, status)
        => exchange(comm, To(n, ty, to, tag), Source(from, rtag), status);
    MPI_Start(req) => start(Arg(1), req);
    MPI_Startall(n, reqs) => start(n, reqs);
    MPI_Probe(from, tag, comm, status) => on(comm);
    MPI_Iprobe(from, tag, comm, flag, status) => on(comm);
    MPI_Mprobe(from, tag, comm, msg, status) => probe(comm, None, msg, status);
    MPI_Improbe(from, tag, comm, flag, msg, status) => probe(comm, Some(flag), msg, status);
    MPI_Mrecv + _c(buf, n, ty, msg, status) => receive_probed(msg, status);
    MPI_Imrecv + _c(buf, n, ty, msg, req) => post_probed(msg, req);
    MPI_Buffer_attach + _c(buf, size) => plain();
    MPI_Buffer_detach + _c(buf, size) => plain();

    // Completion
    MPI_Wait(req, status) => complete(Arg(1), req, Done::All, status);
    MPI_Test(req, flag, status) => complete(Arg(1), req, Done::AllIf(flag), status);
    MPI_Waitall(n, reqs, statuses) => complete(n, reqs, Done::All, statuses);
    MPI_Testall(n, reqs, flag, statuses) => complete(n, reqs, Done::AllIf(flag), statuses);
    MPI_Waitany(n, reqs, index, status) => complete(n, reqs, Done::One(index), status);
    MPI_Testany(n, reqs, index, flag, status) => complete(n, reqs, Done::One(index), status);
    MPI_Waitsome(n, reqs, done, indices, statuses)
        => complete(n, reqs, Done::Some(done, indices), statuses);
    MPI_Testsome(n, reqs, done, indices, statuses)
        => complete(n, reqs, Done::Some(done, indices), statuses);
    MPI_Cancel(req) => cancel(req);
    MPI_Request_free(req) => free_request(req);
    MPI_Request_get_status(req, flag, status)
        => complete(Arg(1), Arg::from(&req), Done::AllIf(flag), status);
    MPI_Test_cancelled(status, flag) => plain();

    // Collectives, each with its non-blocking form
    MPI_Barrier(comm) => synchronize(comm);
    MPI_Ibarrier(comm, req) => synchronize(comm);
    MPI_Bcast + _c(buf, n, ty, root, comm) => rooted(comm, root, One(n, ty));
    MPI_Ibcast + _c(buf, n, ty, root, comm, req) => rooted(comm, root, One(n, ty));
    MPI_Reduce + _c(buf, rbuf, n, ty, op, root, comm) => rooted(comm, root, One(n, ty));
    MPI_Ireduce + _c(buf, rbuf, n, ty, op, root, comm, req) => rooted(comm, root, One(n, ty));
    MPI_Gather + _c(buf, n, ty, rbuf, rn, rty, root, comm)
        => gather(comm, root, One(n, ty).or_in_place(buf, One(rn, rty)));
    MPI_Igather + _c(buf, n, ty, rbuf, rn, rty, root, comm, req)
        => gather(comm, root, One(n, ty).or_in_place(buf, One(rn, rty)));
    MPI_Gatherv + _c(buf, n, ty, rbuf, rns, rats, rty, root, comm)
        => gather(comm, root, One(n, ty).or_in_place(buf, Own(rns, rty)));
    MPI_Igatherv + _c(buf, n, ty, rbuf, rns, rats, rty, root, comm, req)
        => gather(comm, root, One(n, ty).or_in_place(buf, Own(rns, rty)));
    MPI_Scatter + _c(buf, n, ty, rbuf, rn, rty, root, comm)
        => scatter(comm, root, One(n, ty), One(rn, rty));
    MPI_Iscatter + _c(buf, n, ty, rbuf, rn, rty, root, comm, req)
        => scatter(comm, root, One(n, ty), One(rn, rty));
    MPI_Scatterv + _c(buf, ns, ats, ty, rbuf, rn, rty, root, comm)
        => scatter(comm, root, Each(ns, ty), One(rn, rty));
    MPI_Iscatterv + _c(buf, ns, ats, ty, rbuf, rn, rty, root, comm, req)
        => scatter(comm, root, Each(ns, ty), One(rn, rty));
    MPI_Allgather + _c(buf, n, ty, rbuf, rn, rty, comm)
        => all(comm, One(n, ty).or_in_place(buf, One(rn, rty)));
    MPI_Iallgather + _c(buf, n, ty, rbuf, rn, rty, comm, req)
        => all(comm, One(n, ty).or_in_place(buf, One(rn, rty)));
    MPI_Allgatherv + _c(buf, n, ty, rbuf, rns, rats, rty, comm)
        => all(comm, One(n, ty).or_in_place(buf, Own(rns, rty)));
    MPI_Iallgatherv + _c(buf, n, ty, rbuf, rns, rats, rty, comm, req)
        => all(comm, One(n, ty).or_in_place(buf, Own(rns, rty)));
    MPI_Alltoall + _c(buf, n, ty, rbuf, rn, rty, comm)
        => all(comm, One(n, ty).or_in_place(buf, One(rn, rty)));
    MPI_Ialltoall + _c(buf, n, ty, rbuf, rn, rty, comm, req)
        => all(comm, One(n, ty).or_in_place(buf, One(rn, rty)));
    MPI_Alltoallv + _c(buf, ns, ats, ty, rbuf, rns, rats, rty, comm)
        => all(comm, Each(ns, ty).or_in_place(buf, Each(rns, rty)));
    MPI_Ialltoallv + _c(buf, ns, ats, ty, rbuf, rns, rats, rty, comm, req)
        => all(comm, Each(ns, ty).or_in_place(buf, Each(rns, rty)));
    MPI_Alltoallw + _c(buf, ns, ats, tys, rbuf, rns, rats, rtys, comm)
        => all(comm, Mixed(ns, tys).or_in_place(buf, Mixed(rns, rtys)));
    MPI_Ialltoallw + _c(buf, ns, ats, tys, rbuf, rns, rats, rtys, comm, req)
        => all(comm, Mixed(ns, tys).or_in_place(buf, Mixed(rns, rtys)));
    MPI_Allreduce + _c(buf, rbuf, n, ty, op, comm) => all(comm, One(n, ty));
    MPI_Iallreduce + _c(buf, rbuf, n, ty, op, comm, req) => all(comm, One(n, ty));
    MPI_Scan + _c(buf, rbuf, n, ty, op, comm) => all(comm, One(n, ty));
    MPI_Iscan + _c(buf, rbuf, n, ty, op, comm, req) => all(comm, One(n, ty));
    MPI_Exscan + _c(buf, rbuf, n, ty, op, comm) => all(comm, One(n, ty));
    MPI_Iexscan + _c(buf, rbuf, n, ty, op, comm, req) => all(comm, One(n, ty));
    MPI_Reduce_scatter_block + _c(buf, rbuf, n, ty, op, comm) => all(comm, One(n, ty));
    MPI_Ireduce_scatter_block + _c(buf, rbuf, n, ty, op, comm, req) => all(comm, One(n, ty));
    MPI_Reduce_scatter + _c(buf, rbuf, ns, ty, op, comm) => all(comm, Scattered(ns, ty));
    MPI_Ireduce_scatter + _c(buf, rbuf, ns, ty, op, comm, req) => all(comm, Scattered(ns, ty));
    MPI_Neighbor_allgather + _c(buf, n, ty, rbuf, rn, rty, comm) => all(comm, One(n, ty));
    MPI_Ineighbor_allgather + _c(buf, n, ty, rbuf, rn, rty, comm, req) => all(comm, One(n, ty));
    MPI_Neighbor_allgatherv + _c(buf, n, ty, rbuf, rns, rats, rty, comm) => all(comm, One(n, ty));
    MPI_Ineighbor_allgatherv + _c(buf, n, ty, rbuf, rns, rats, rty, comm, req)
        => all(comm, One(n, ty));
    MPI_Neighbor_alltoall + _c(buf, n, ty, rbuf, rn, rty, comm) => all(comm, One(n, ty));
    MPI_Ineighbor_alltoall + _c(buf, n, ty, rbuf, rn, rty, comm, req) => all(comm, One(n, ty));
    MPI_Neighbor_alltoallv + _c(buf, ns, ats, ty, rbuf, rns, rats, rty, comm) => on(comm);
    MPI_Ineighbor_alltoallv + _c(buf, ns, ats, ty, rbuf, rns, rats, rty, comm, req) => on(comm);
    MPI_Neighbor_alltoallw + _c(buf, ns, ats, tys, rbuf, rns, rats, rtys, comm) => on(comm);
    MPI_Ineighbor_alltoallw + _c(buf, ns, ats, tys, rbuf, rns, rats, rtys, comm, req) => on(comm);

    // Communicators
    MPI_Comm_create(comm, group, new) => create(comm, new);
    MPI_Comm_dup(comm, new) => create(comm, new);
    MPI_Comm_dup_with_info(comm, info, new) => create(comm, new);
    MPI_Comm_split(comm, color, key, new) => create(comm, new);
    MPI_Comm_split_type(comm, kind, key, info, new) => create(comm, new);
    MPI_Intercomm_merge(comm, high, new) => create(comm, new);
    MPI_Comm_create_group(comm, group, tag, new) => create_tagged(comm, tag, new);
    MPI_Comm_idup(comm, new, req) => start_copy(comm, new);
    MPI_Intercomm_create(comm, leader, bridge, remote_leader, tag, new) => connect(comm, new);
    MPI_Comm_free(comm) => free(comm);
    MPI_Comm_disconnect(comm) => free(comm);
    MPI_Comm_compare(comm, other, result) => on(comm);
    MPI_Comm_group(comm, group) => on(comm);
    MPI_Comm_rank(comm, rank) => on(comm);
    MPI_Comm_size(comm, size) => on(comm);
    MPI_Comm_remote_group(comm, group) => on(comm);
    MPI_Comm_remote_size(comm, size) => on(comm);
    MPI_Comm_test_inter(comm, flag) => on(comm);
    MPI_Comm_set_name(comm, name) => on(comm);
    MPI_Comm_get_name(comm, name, length) => on(comm);
    MPI_Comm_set_info(comm, info) => on(comm);
    MPI_Comm_get_info(comm, info) => on(comm);

    // Topologies
    MPI_Cart_create(comm, n, dims, periods, reorder, new) => create(comm, new);
    MPI_Cart_sub(comm, kept, new) => create(comm, new);
    MPI_Graph_create(comm, n, index, edges, reorder, new) => create(comm, new);
    MPI_Dist_graph_create(comm, n, sources, degrees, targets, weights, info, reorder, new)
        => create(comm, new);
    MPI_Dist_graph_create_adjacent(comm, n, sources, weights, m, targets, target_weights, info,
        reorder, new) => create(comm, new);
    MPI_Cart_coords(comm, rank, n, coords) => on(comm);
    MPI_Cart_get(comm, n, dims, periods, coords) => on(comm);
    MPI_Cart_map(comm, n, dims, periods, rank) => on(comm);
    MPI_Cart_rank(comm, coords, rank) => on(comm);
    MPI_Cart_shift(comm, direction, distance, from, to) => on(comm);
    MPI_Cartdim_get(comm, n) => on(comm);
    MPI_Graph_get(comm, n, m, index, edges) => on(comm);
    MPI_Graph_map(comm, n, index, edges, rank) => on(comm);
    MPI_Graph_neighbors(comm, rank, n, neighbors) => on(comm);
    MPI_Graph_neighbors_count(comm, rank, n) => on(comm);
    MPI_Graphdims_get(comm, nodes, edges) => on(comm);
    MPI_Dist_graph_neighbors(comm, n, sources, weights, m, targets, target_weights) => on(comm);
    MPI_Topo_test(comm, kind) => on(comm);
    MPI_Dims_create(nodes, n, dims) => plain();

    // Other processes
    MPI_Comm_spawn(command, argv, n, info, root, comm, new, codes) => on(comm);
    MPI_Comm_spawn_multiple(n, commands, argvs, ns, infos, root, comm, new, codes) => on(comm);
    MPI_Comm_accept(port, info, root, comm, new) => connect(comm, new);
    MPI_Comm_connect(port, info, root, comm, new) => connect(comm, new);
    MPI_Comm_join(socket, new) => plain();
    MPI_Comm_get_parent(parent) => plain();
    MPI_Open_port(info, port) => plain();
    MPI_Close_port(port) => plain();
    MPI_Lookup_name(service, info, port) => plain();
    MPI_Publish_name(service, info, port) => plain();
    MPI_Unpublish_name(service, info, port) => plain();

    // Files
    MPI_File_open(comm, name, mode, info, file) => on(comm);
    MPI_File_read + _c(file, buf, n, ty, status) => transfer(Data(n, ty), status);
    MPI_File_iread + _c(file, buf, n, ty, req) => start_transfer(Data(n, ty));
    MPI_File_read_all + _c(file, buf, n, ty, status) => transfer(Data(n, ty), status);
    MPI_File_iread_all + _c(file, buf, n, ty, req) => start_transfer(Data(n, ty));
    MPI_File_read_all_begin + _c(file, buf, n, ty) => start_transfer(Data(n, ty));
    MPI_File_read_all_end(file, buf, status) => plain();
    MPI_File_read_shared + _c(file, buf, n, ty, status) => transfer(Data(n, ty), status);
    MPI_File_iread_shared + _c(file, buf, n, ty, req) => start_transfer(Data(n, ty));
    MPI_File_read_ordered + _c(file, buf, n, ty, status) => transfer(Data(n, ty), status);
    MPI_File_read_ordered_begin + _c(file, buf, n, ty) => start_transfer(Data(n, ty));
    MPI_File_read_ordered_end(file, buf, status) => plain();
    MPI_File_read_at + _c(file, at, buf, n, ty, status) => transfer(Data(n, ty), status);
    MPI_File_iread_at + _c(file, at, buf, n, ty, req) => start_transfer(Data(n, ty));
    MPI_File_read_at_all + _c(file, at, buf, n, ty, status) => transfer(Data(n, ty), status);
    MPI_File_iread_at_all + _c(file, at, buf, n, ty, req) => start_transfer(Data(n, ty));
    MPI_File_read_at_all_begin + _c(file, at, buf, n, ty) => start_transfer(Data(n, ty));
    MPI_File_read_at_all_end(file, buf, status) => plain();
    MPI_File_write + _c(file, buf, n, ty, status) => transfer(Data(n, ty), status);
    MPI_File_iwrite + _c(file, buf, n, ty, req) => start_transfer(Data(n, ty));
    MPI_File_write_all + _c(file, buf, n, ty, status) => transfer(Data(n, ty), status);
    MPI_File_iwrite_all + _c(file, buf, n, ty, req) => start_transfer(Data(n, ty));
    MPI_File_write_all_begin + _c(file, buf, n, ty) => start_transfer(Data(n, ty));
    MPI_File_write_all_end(file, buf, status) => plain();
    MPI_File_write_shared + _c(file, buf, n, ty, status) => transfer(Data(n, ty), status);
    MPI_File_iwrite_shared + _c(file, buf, n, ty, req) => start_transfer(Data(n, ty));
    MPI_File_write_ordered + _c(file, buf, n, ty, status) => transfer(Data(n, ty), status);
    MPI_File_write_ordered_begin + _c(file, buf, n, ty) => start_transfer(Data(n, ty));
    MPI_File_write_ordered_end(file, buf, status) => plain();
    MPI_File_write_at + _c(file, at, buf, n, ty, status) => transfer(Data(n, ty), status);
    MPI_File_iwrite_at + _c(file, at, buf, n, ty, req) => start_transfer(Data(n, ty));
    MPI_File_write_at_all + _c(file, at, buf, n, ty, status) => transfer(Data(n, ty), status);
    MPI_File_iwrite_at_all + _c(file, at, buf, n, ty, req) => start_transfer(Data(n, ty));
    MPI_File_write_at_all_begin + _c(file, at, buf, n, ty) => start_transfer(Data(n, ty));
    MPI_File_write_at_all_end(file, buf, status) => plain();
    MPI_File_close(file) => plain();
    MPI_File_delete(name, info) => plain();
    MPI_File_sync(file) => plain();
    MPI_File_preallocate(file, size) => plain();
    MPI_File_set_size(file, size) => plain();
    MPI_File_get_size(file, size) => plain();
    MPI_File_get_group(file, group) => plain();
    MPI_File_get_amode(file, mode) => plain();
    MPI_File_set_info(file, info) => plain();
    MPI_File_get_info(file, info) => plain();
    MPI_File_set_view(file, at, ty, file_ty, representation, info) => plain();
    MPI_File_get_view(file, at, ty, file_ty, representation) => plain();
    MPI_File_seek(file, at, whence) => plain();
    MPI_File_seek_shared(file, at, whence) => plain();
    MPI_File_get_position(file, at) => plain();
    MPI_File_get_position_shared(file, at) => plain();
    MPI_File_get_byte_offset(file, at, byte) => plain();
    MPI_File_get_type_extent + _c(file, ty, extent) => plain();
    MPI_File_set_atomicity(file, flag) => plain();
    MPI_File_get_atomicity(file, flag) => plain();
    MPI_File_create_errhandler(function, handler) => plain();
    MPI_File_set_errhandler(file, handler) => plain();
    MPI_File_get_errhandler(file, handler) => plain();
    MPI_File_call_errhandler(file, code) => plain();
    MPI_Register_datarep + _c(name, read, write, extent, state) => plain();

    // One-sided
    MPI_Win_create + _c(base, size, unit, info, comm, win) => on(comm);
    MPI_Win_allocate + _c(size, unit, info, comm, base, win) => on(comm);
    MPI_Win_allocate_shared + _c(size, unit, info, comm, base, win) => on(comm);
    MPI_Win_create_dynamic(info, comm, win) => on(comm);
    MPI_Put + _c(buf, n, ty, target, at, tn, tty, win) => plain();
    MPI_Rput + _c(buf, n, ty, target, at, tn, tty, win, req) => plain();
    MPI_Get + _c(buf, n, ty, target, at, tn, tty, win) => plain();
    MPI_Rget + _c(buf, n, ty, target, at, tn, tty, win, req) => plain();
    MPI_Accumulate + _c(buf, n, ty, target, at, tn, tty, op, win) => plain();
    MPI_Raccumulate + _c(buf, n, ty, target, at, tn, tty, op, win, req) => plain();
    MPI_Get_accumulate + _c(buf, n, ty, rbuf, rn, rty, target, at, tn, tty, op, win) => plain();
    MPI_Rget_accumulate + _c(buf, n, ty, rbuf, rn, rty, target, at, tn, tty, op, win, req)
        => plain();
    MPI_Fetch_and_op(buf, rbuf, ty, target, at, op, win) => plain();
    MPI_Compare_and_swap(buf, expected, rbuf, ty, target, at, win) => plain();
    MPI_Win_fence(hints, win) => plain();
    MPI_Win_start(group, hints, win) => plain();
    MPI_Win_complete(win) => plain();
    MPI_Win_post(group, hints, win) => plain();
    MPI_Win_wait(win) => plain();
    MPI_Win_test(win, flag) => plain();
    MPI_Win_lock(kind, rank, hints, win) => plain();
    MPI_Win_unlock(rank, win) => plain();
    MPI_Win_lock_all(hints, win) => plain();
    MPI_Win_unlock_all(win) => plain();
    MPI_Win_flush(rank, win) => plain();
    MPI_Win_flush_all(win) => plain();
    MPI_Win_flush_local(rank, win) => plain();
    MPI_Win_flush_local_all(win) => plain();
    MPI_Win_sync(win) => plain();
    MPI_Win_attach(win, base, size) => plain();
    MPI_Win_detach(win, base) => plain();
    MPI_Win_get_group(win, group) => plain();
    MPI_Win_set_name(win, name) => plain();
    MPI_Win_get_name(win, name, length) => plain();
    MPI_Win_free(win) => plain();
    MPI_Alloc_mem(size, info, base) => plain();
    MPI_Free_mem(base) => plain();
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::ROWS;

    /// A row has no types to get wrong, but it must have the right number of parameters, and
    /// those that handlers read in the right places.
    #[test]
    #[ignore = "needs MPI"]
    fn every_row_agrees_with_the_header() {
        let arguments = ["-E", "-P", "-include", "mpi.h", "-x", "c", "/dev/null"];
        let header = Command::new(std::env::var_os("MPICC").expect("set MPICC"))
            .args(arguments)
            .output()
            .unwrap();
        let header = String::from_utf8(header.stdout).unwrap();
        let is_mpi_4 = header.contains(" PMPI_Send_c(");
        for &(name, parameters, has_twin) in ROWS {
            let suffixes = ["", "_c"];
            for suffix in &suffixes[..1 + usize::from(has_twin && is_mpi_4)] {
                let (_, rest) = header.split_once(&format!(" P{name}{suffix}(")).expect(name);
                let declared = rest.split_once(')').unwrap().0.split(',').map(str::trim);
                let declared: Vec<_> =
                    declared.filter(|it| !["void", "..."].contains(it)).collect();
                assert_eq!(parameters.len(), declared.len(), "{name}{suffix}");
                for (&ours, declared) in parameters.iter().zip(declared) {
                    let expected = match ours {
                        "comm" | "new" => "MPI_Comm",
                        "status" | "statuses" => "MPI_Status",
                        "ty" | "rty" | "tys" | "rtys" => "MPI_Datatype",
                        "req" | "reqs" => "MPI_Request",
                        "tag" | "rtag" => "tag",
                        "root" => "root",
                        _ => "",
                    };
                    assert!(declared.contains(expected), "{name}: {ours} is {declared}");
                }
            }
        }
    }
}
