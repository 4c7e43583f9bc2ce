"""Run on each rank by test_mpi.py. Rank 0 prints the name of each check that passes; a failure ends all ranks."""

import sys
import time
import traceback

import numpy as np
import pytest
from mpi4py import MPI
from scipy.spatial import cKDTree

import s2s
from s2s.interop.mpi.messages import sealed
from tests.interop.mpi_programs import PROGRAMS, comm, left, rank, right, score, size

rng = np.random.default_rng(rank)
x, direction = rng.uniform(0.2, 0.9, 6), rng.normal(size=6)
CHECKS = {}


def check(f):
    CHECKS[f.__name__] = f


def slope(f, h=1e-4):
    """By finite differences, in which s2s has no part."""
    a, b, c, d = (f(x + t * h * direction) for t in (1, -1, 2, -2))
    return None if a is None else (8 * (a - b) - (c - d)) / (12 * h)


def close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-7, atol=1e-8)


def alone(f):
    """Keeps the wildcard receives of one call from the messages of the next."""

    def call(*args):
        result = f(*args)
        comm.Barrier()
        return result

    return call


def derivatives_of(f):
    want, plain, mine = comm.bcast(slope(alone(f))), x.copy(), x.copy()
    assert abs(want) > 1e-4
    loss = alone(f)(plain)
    value, gradient = alone(s2s.value_and_grad(f))(mine)
    close(comm.allreduce(gradient @ direction), want)
    close(mine, plain)
    assert value is None if loss is None else value == pytest.approx(loss, rel=1e-13)
    close(comm.bcast(alone(s2s.jvp)(f, (x.copy(),), (direction,))[1]), want)
    pullback = s2s.vjp(f, x.copy())[1]
    close(pullback(2.0)[0], 2 * gradient)
    close(pullback(1.0)[0], gradient)
    bend = slope(s2s.grad(f))
    close(s2s.hvp(f, (x.copy(),), (direction,))[0], bend)
    close(s2s.grad(lambda x: comm.allreduce(s2s.grad(f)(x) @ direction))(x.copy()), bend)


def still_works():
    close(s2s.grad(lambda x: comm.allreduce(comm.sendrecv(x, right, source=left) @ x))(np.ones(6)), np.full(6, 2.0))


def refused(f, words, kind=s2s.Error):
    with pytest.raises(kind, match=words) as caught:
        s2s.grad(f)(x.copy())
    assert kind is not s2s.Error or __file__ in str(caught.value)
    still_works()


@check
def a_loss_that_is_not_reduced():
    refused(lambda x: np.sum(x * comm.sendrecv(x, right, source=left)) + rank, "rank 1 returns(.|\n)*Reduce it")


@check
def calls_without_a_rule_on_one_rank():
    def mine(x):
        return x[:size] if rank == 1 else np.ones(size)

    refused(lambda x: comm.Alltoall(mine(x), np.empty(size)), "`Alltoall`")
    refused(lambda x: comm.scan(mine(x)), "`scan`")
    refused(lambda x: comm.allreduce(mine(x)[0], op=MPI.MAX), "MPI.SUM")
    refused(lambda x: (comm.issend(mine(x), right), comm.recv(source=left), comm.Barrier()), "`issend`")


@check
def a_refusal_on_one_rank_ends_the_call_on_all():
    def late(x):
        y = comm.sendrecv(x, right, source=left)
        comm.send(y * 2, right)
        if rank == 1:
            cKDTree(y.reshape(3, 2))
        return score(comm.recv(source=left))

    def early(x):
        if rank == 1:
            cKDTree(x.reshape(3, 2))
        return comm.allreduce(x.sum())

    refused(late, "cKDTree")
    refused(early, "cKDTree")


@check
def an_exception_on_one_rank_ends_the_call_on_all():
    refused(lambda x: score(comm.bcast(x), 1 // rank), "by zero", s2s.Error if rank else ZeroDivisionError)


@check
def a_persistent_request_on_active_memory():
    buffer = np.zeros(6)
    request = comm.Send_init(buffer, right)

    def f(x):
        buffer[:] = x
        MPI.Prequest.Startall([request])
        return score(x)

    def g(x):
        request.Start()
        comm.Send(x, right)
        request.Wait()
        return score(x, buffer)

    refused(f, "Prequest.Startall")
    request.Free()
    request = comm.Recv_init(buffer, left)
    refused(g, "a receive that s2s does not follow")
    request.Free()


@check
def mismatches():
    def lost(x):
        total = score(x)
        if rank == 0:
            comm.send(x, 1, tag=9)
        return total

    refused(lambda x: comm.Sendrecv(x, right, recvbuf=np.empty(12, np.float32), source=left), "buffer of float32")
    refused(lambda x: comm.Allreduce(x, np.empty(7)), "mismatch in send count", (ValueError, s2s.Error))
    refused(lambda x: (comm.Irecv(np.empty(6), left), score(x))[1], "still pending")
    refused(lambda x: comm.bcast(x) if rank else comm.allreduce(x), "different collectives")
    with pytest.raises(s2s.Error, match="across ranks"):
        s2s.hessian(score)(x)
    refused(lost, "rank 1 does not receive")
    request = comm.Isend(sealed(None, 1.0, right), right)
    with pytest.raises(s2s.Error, match="to one that does not"):
        comm.recv(source=left)
    request.Wait()


@check
def ranks_that_do_not_communicate_are_independent():
    if rank == 0:
        close(s2s.grad(lambda x: x @ x)(x), 2 * x)
    close(s2s.grad(lambda x: x @ x / comm.allreduce(1))(x), 2 * x / size)


@check
def only_two_ranks_take_part():
    def f(x):
        return x @ comm.sendrecv(x, 1 - rank, source=1 - rank)

    everyones = comm.allgather(x)
    if rank < 2:
        close(s2s.grad(f)(x), everyones[1 - rank])


@check
def distributed_results_and_shadows():
    def shift(x):
        comm.Sendrecv_replace(x, right, source=left)

    want = comm.sendrecv(direction, left, source=right)
    close(s2s.vjp(lambda x: comm.sendrecv(x, right, source=left), x)[1](direction)[0], want)
    shadow = direction.copy()
    s2s.autodiff(s2s.Reverse, shift, s2s.Duplicated(x.copy(), shadow))
    close(shadow, want)
    single = s2s.grad(lambda x: comm.allreduce(x @ x))(x.astype(np.float32))
    assert single.dtype == np.float32 and np.allclose(single, 2 * x)


@check
def a_time_loop_under_a_memory_ceiling():
    def f(x):
        u = np.concatenate([x] * 500)
        for _ in range(12):
            comm.Sendrecv(u[-2:-1], right, recvbuf=u[:1], source=left)
            for _ in range(4):
                u[1:] = np.sin(u[1:] + 0.2 * u[:-1])
        return score(u[:6], u[-6:])

    with pytest.raises(s2s.Error, match="smallest that works"):
        s2s.grad(f, memory="1MB" if rank else "10kB")(x)
    close(comm.allreduce(s2s.grad(f, memory="800kB")(x) @ direction), slope(f))


def main():
    checks = {name: lambda f=f: derivatives_of(f) for name, f in PROGRAMS.items()} | (CHECKS if size > 1 else {})
    for name in sys.argv[1:] or checks:
        try:
            checks[name]()
        except BaseException:
            print(f"{name} fails on rank {rank}\n{traceback.format_exc()}", flush=True)
            time.sleep(0.5)  # for the launcher to pass that on
            comm.Abort(1)
        comm.Barrier()
        if rank == 0:
            print(name, "passes", flush=True)


main()
