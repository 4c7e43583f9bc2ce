"""Functions that communicate, each for any number of ranks. `x` holds six floats, which differ from rank to rank."""

import dataclasses
import math

import numpy as np
from mpi4py import MPI
from numba import njit
from scipy.spatial import cKDTree

comm = MPI.COMM_WORLD
rank, size = comm.rank, comm.size
left, right = (rank - 1) % size, (rank + 1) % size
PROGRAMS = {}


def program(f):
    PROGRAMS[f.__name__] = f
    return f


def score(*parts):
    """A loss in which every rank and every element has a weight of its own."""
    y = np.concatenate([np.ravel(part) for part in parts])
    return comm.allreduce(np.sum(np.sin(y * np.arange(1, y.size + 1) / y.size + rank)))


@program
def pipeline_with_the_loss_on_rank_0_alone(x):
    y = np.ones(6)
    if rank < size - 1:
        comm.Recv(y, source=rank + 1, tag=3)
    y = np.sin(y * x)
    if rank:
        comm.Send(y, dest=rank - 1, tag=3)
        return None
    return np.sum(y**2)


@njit
def diffuse(u):
    for i in range(1, u.size - 1):
        u[i] += 0.3 * math.sin(u[i - 1] - 2 * u[i] + u[i + 1])


@program
def halos_around_a_compiled_step(x):
    below, above = rank - 1 if rank else MPI.PROC_NULL, rank + 1 if rank < size - 1 else MPI.PROC_NULL
    for _ in range(3):
        comm.Sendrecv(x[1:2], below, recvbuf=x[-1:], source=above)
        comm.Sendrecv(x[-2:-1], dest=above, sendtag=1, recvbuf=x[:1], source=below, recvtag=1)
        diffuse(x)
    return score(x)


@program
def requests_completed_out_of_order(x):
    a, b, c = np.empty(2), np.empty(2), np.empty(2)
    receives = [comm.Irecv(buffer, left) for buffer in (a, b, c)]
    sends = [comm.Isend(part, right, tag) for tag, part in enumerate((x[:2] ** 2, np.ones(2), x[4:]))]
    receives[2].Wait()
    MPI.Request.Waitall(receives + sends)
    return score(a, b * x[2:4], c)


def post(buffers):
    return [MPI.COMM_WORLD.Irecv(buffer, left) for buffer in buffers]


def finish(requests):
    for request in requests:
        request.Wait()


@program
def loops_that_hold_nothing_active_until_it_arrives(x):
    def collect(count):
        return [comm.recv(source=left) for _ in range(count)]

    got = np.zeros((2, 3))
    receives = post(got)
    sends = [comm.Isend(part, right) for part in (x[:3] ** 2, x[3:])] + [comm.isend(x[k], right) for k in range(2)]
    finish(receives)
    numbers = collect(2)
    finish(sends)
    return score(got, numbers)


@program
def send_buffer_reused(x):
    buffer, got = np.empty(6), np.empty(6)
    for k in range(3):
        buffer[:] = np.cos(x + k)
        request = comm.Isend(buffer, right)
        comm.Recv(got, left)
        request.Wait()
        x = x * got
    return score(x)


@program
def wildcards_probes_and_statuses(x):
    if rank:
        comm.Send(x[: rank + 1] ** 3, 0, tag=rank)
        return None
    total, status = np.sum(x**2), MPI.Status()
    for _ in range(size - 1):
        comm.Probe(status=status)
        y = np.empty(status.Get_count(MPI.DOUBLE))
        comm.Recv(y, status=status)
        assert y.size == status.tag + 1 == status.source + 1 == status.Get_count(MPI.DOUBLE)
        total += np.sum(y * x[: y.size])
    return total


@program
def waitany_and_test(x):
    got = np.zeros((2, 3))
    requests = [comm.Irecv(got[k], left, k) for k in range(2)]
    last = comm.irecv(source=left, tag=2)
    sends = [comm.Isend(x[3 * k : 3 * k + 3], right, k) for k in range(2)] + [comm.isend(x[0] * x[1], right, 2)]
    assert {MPI.Request.Waitany(requests), MPI.Request.Waitany(requests)} == {0, 1}
    assert MPI.Request.Waitany(requests) == MPI.UNDEFINED
    done, number = last.test()
    while not done:
        done, number = last.test()
    MPI.Request.waitall(sends)
    return score(got, number)


@program
def requests_that_are_asked_or_cancelled(x):
    got, status = np.zeros(6), MPI.Status()
    request, unused = comm.Irecv(got, left, 4), comm.Irecv(np.zeros(1), left, 5)
    assert not unused.Get_status() and not MPI.Request.Get_status_all([request, unused])
    send = comm.Isend(x**2, right, 4)
    while not request.Get_status(status):
        pass
    early = got * x
    assert request and status.tag == 4 and MPI.Request.Get_status_any([unused, request]) == (1, True)
    unused.Cancel()
    statuses = []
    MPI.Request.Waitall([request, unused, send], statuses)
    assert [each.Is_cancelled() for each in statuses] == [False, True, False] and statuses[0].source == left
    assert not request and request == MPI.REQUEST_NULL
    return score(early, got)


@program
def matched_probes(x):
    sends, status = [comm.Isend(x[:4] ** 2, right, 1), comm.isend({"a": x[4:]}, right, 2)], MPI.Status()
    message = comm.Mprobe(left, 1, status)
    while not (other := MPI.Message.iprobe(comm, left)):
        pass
    got = np.empty(status.Get_count(MPI.DOUBLE))
    message.Recv(got)
    assert not message and comm.mprobe(MPI.PROC_NULL).recv() is None
    last = other.irecv().wait()["a"]
    MPI.Request.Waitall(sends)
    return score(got, last)


@program
def constants_overwrite_active_buffers(x):
    y, z, w = x * 2, x**2, np.exp(x)
    comm.Sendrecv(np.ones(2), right, recvbuf=y, source=left)
    comm.Allreduce(np.ones(3), z[:3])
    if rank == 0:
        w = np.arange(6.0)
    comm.Bcast(w)
    return score(y, z, w)


@program
def active_on_one_rank_only(x):
    mine, total = x if rank == size - 1 else np.ones(6), np.empty(6)
    comm.Allreduce(mine, total)
    return score(total, comm.sendrecv(mine, right, source=left), comm.allgather(mine[0]))


@program
def constants_stay_constant(x):
    points = comm.bcast(np.arange(8.0).reshape(4, 2) if rank == 0 else None)
    points = comm.sendrecv(points, right, source=left)
    spacing = comm.allreduce(float(cKDTree(points).query(points, 2)[0].max()) + rank, op=MPI.MIN)
    comm.Barrier()
    return score(x / spacing)


@program
def buffer_collectives(x):
    root, y, total, summed = size - 1, x**2, np.empty(6), np.zeros(6)
    comm.Bcast(y, root=root)
    comm.Allreduce(y * x, total, op=MPI.SUM)
    comm.Reduce([np.sin(total * x), MPI.DOUBLE], summed if rank == root else None, root=root)
    table, row, whole = np.zeros((size, 6)), np.empty(6), np.empty((size, 2))
    comm.Gather(x + summed, table if rank == 0 else None)
    comm.Scatter(np.cumsum(table, 0) ** 2 if rank == 0 else None, row)
    comm.Allgather([row, 2, MPI.DOUBLE], [whole, 2, MPI.DOUBLE])
    return score(whole / 20, row / 20)


@program
def scalars_as_buffers(x):
    total, got = np.array(0.0), np.empty(1)
    comm.Allreduce(np.sum(x**2), total)
    comm.Sendrecv([x[0] * total[()], MPI.DOUBLE], right, recvbuf=got, source=left)
    return score(total / size, got / size)


@program
def collectives_in_place(x):
    comm.Allreduce(MPI.IN_PLACE, x)
    y = np.sin(x * (rank + 1))
    comm.Reduce(MPI.IN_PLACE if rank == 0 else y, y if rank == 0 else None)
    table = np.zeros((size, 6))
    table[rank] = y**2
    comm.Allgather(MPI.IN_PLACE, table)
    table[rank] *= x
    comm.Gather(MPI.IN_PLACE if rank == 0 else table[rank], table if rank == 0 else None)
    comm.Scatter(table if rank == 0 else None, MPI.IN_PLACE if rank == 0 else y)
    comm.Sendrecv_replace(y, right, source=left)
    return score(table / 9, y)


@dataclasses.dataclass
class Parcel:
    label: str
    mass: float
    position: np.ndarray


@program
def objects(x):
    parcel = comm.sendrecv(Parcel("a", x[0] * x[1], x[::2]), right, source=left)
    shared = comm.bcast({"k": x[5], "n": 3, "both": (x, x)}, root=size - 1)
    parts = comm.gather(parcel.mass * shared["both"][1], root=0)
    mine = comm.scatter([part * shared["k"] for part in reversed(parts)] if rank == 0 else None)
    total = comm.reduce(mine[:3] * parcel.position, root=size - 1)
    joined = comm.allreduce([float(x[2])])
    return score(mine, 0.0 if total is None else total, comm.allgather(x[3] ** 2), joined)


@program
def columns_by_a_derived_datatype(x):
    grid, column = np.sin(x).reshape(2, 3), MPI.DOUBLE.Create_vector(2, 1, 3).Commit()
    comm.Sendrecv([grid.ravel()[1:], 1, column], right, recvbuf=[grid, 1, column], source=left)
    column.Free()
    turned = np.empty((2, 3), order="F")
    comm.Sendrecv(grid, right, recvbuf=turned, source=left)
    return score(turned)


@program
def complex_and_large(x):
    wave = np.exp(1j * np.outer(x, np.linspace(0, 1, 20_000)))
    got = np.empty_like(wave)
    request = comm.Irecv(got, left)
    comm.Send(wave, right)
    comm.Barrier()
    request.Wait()
    return score((got * wave).mean(1).imag)


@program
def communicators_made_and_freed_inside(x):
    half = comm.Split(rank % 2, -rank)
    y = half.allreduce(x**2) * half.bcast(x)
    half.Free()
    return score(y)
