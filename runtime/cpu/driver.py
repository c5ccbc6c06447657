"""Walks a plan in native code: stages, chunks, tiles and calls, on a pool of threads.

The pool is Opsmith's own because none of Numba's threading layers both survives `fork` and
takes concurrent callers on every platform. A caller works through the chunks itself, and
whichever workers are awake help; it never waits for one to wake up. While one caller has the
pool, others run alone. Results depend on the chunks, never on who ran them.

OpenMP's threads spin for milliseconds after each loop, on the cores that the pool would use. So
a plan that runs among another library's OpenMP loops borrows that library's team instead.
"""

from opsmith.cpu import table
from opsmith.cpu.native import (
    address_of,
    atomic_add,
    atomic_load,
    atomic_swap,
    call_address,
    native,
    python_api,
    smaller,
    stack_words,
    words,
)

# The pool's words. Those that threads spin on have cache lines of their own.
THREADS, YIELD, BUSY = range(3)
# OpenMP's functions, and `join_team`.
TEAM_SIZE, TEAM_NUMBER, START_TEAM, JOIN_TEAM = range(3, 7)
EPOCH, STAGE, SLOTS, CLAIMS, TEAM_STAGE = range(16, 21)
INSIDE = 32
WORKERS = 48
# Each worker's words, from WORKERS on.
OWN_POOL, NUMBER, LOCK, ASLEEP = range(4)
WORKER_SIZE = 16

# About 0.2 ms: long enough to span the Python code between two calls.
YIELDS_BEFORE_SLEEP = 400
SPINS_BEFORE_YIELD = 200_000
C_INT = (1 << 32) - 1

acquire_lock = python_api("PyThread_acquire_lock")
release_lock = python_api("PyThread_release_lock")
per_dimension = stack_words(table.MAX_RANK)
tile_words = stack_words(table.TILE_HEADER + 2 * table.MAX_OPERANDS)
claim_words = stack_words(table.MAX_CHUNKS)


@native
def is_due(record_address: int, slots_address: int, thread: int) -> int:
    record = words(record_address)
    if record[table.WHEN_SLOT] == 0:
        return 1
    address = words(slots_address)[record[table.WHEN_SLOT]] + record[table.WHEN_OFFSET]
    flag: int = words(address + thread * record[table.WHEN_THREAD_STRIDE])[0]
    return flag & 0xFF


@native
def run_chunk(stage_address: int, slots_address: int, chunk: int, thread: int) -> None:
    stage, slots = words(stage_address), words(slots_address)
    origin, extent, within, tile = per_dimension(), per_dimension(), per_dimension(), tile_words()
    rank, tiles, chunks = stage[table.RANK], stage[table.TILES], stage[table.CHUNKS]
    number, end = chunk * tiles // chunks, (chunk + 1) * tiles // chunks
    while number < end:
        rest = number
        for dim in range(rank - 1, -1, -1):
            size, step = stage[table.STAGE_HEADER + dim], stage[table.STAGE_HEADER + rank + dim]
            origin[dim] = 0
            if step < size:
                across = (size + step - 1) // step
                origin[dim], rest = rest % across * step, rest // across
            extent[dim] = smaller(step, size - origin[dim])
        call = words(address_of(stage, table.STAGE_HEADER + 2 * rank))
        for _ in range(stage[table.CALLS]):
            order = words(address_of(call, table.CALL_HEADER))
            tile[table.COLUMNS], tile[table.ROWS] = extent[order[0]], extent[order[1]]
            if call[table.GROUPS_SLOT]:
                starts = words(slots[call[table.GROUPS_SLOT]] + call[table.GROUPS_OFFSET])
                tile[table.ENTRIES] = starts[number]
                tile[table.ROWS] = (starts[number + 1] - starts[number]) >> 3
            for level in range(rank):
                within[level] = 0
            level = 0 if is_due(address_of(call, 0), slots_address, thread) else rank
            while level < rank:
                operand = words(address_of(order, rank))
                for place in range(call[table.OPERANDS]):
                    address = slots[operand[table.SLOT]] + operand[table.OFFSET]
                    address += chunk * operand[table.CHUNK_STRIDE]
                    address += thread * operand[table.THREAD_STRIDE]
                    for dim in range(rank):
                        address += within[dim] * operand[table.OPERAND_HEADER + dim]
                        address += origin[dim] * operand[table.OPERAND_HEADER + rank + dim]
                    tile[table.TILE_HEADER + 2 * place] = address
                    tile[table.TILE_HEADER + 2 * place + 1] = address_of(operand, 0)
                    operand = words(address_of(operand, operand[table.SIZE]))
                if call_address(call[table.KERNEL], address_of(tile, 0)):
                    slots[0] = 1
                # The kernel walks two dimensions; the rest count up like an odometer.
                level = 2
                while level < rank and within[level] + 1 >= extent[order[level]]:
                    within[level] = 0
                    level += 1
                within[level] += 1
            call = words(address_of(call, call[table.SIZE]))
        number += 1


@native
def claim_chunks(pool_address: int, stage_address: int, thread: int) -> None:
    """Starts at the thread's own share, whose data its cache may still hold, then helps out."""
    pool = words(pool_address)
    claims, chunks = words(pool[CLAIMS]), words(stage_address)[table.CHUNKS]
    first = thread * chunks // pool[THREADS]
    for turn in range(chunks):
        chunk = (first + turn) % chunks
        if atomic_load(claims, chunk) == 0 and atomic_swap(claims, chunk, 1) == 0:
            run_chunk(stage_address, pool[SLOTS], chunk, thread)


@native
def work(worker_address: int) -> None:
    worker = words(worker_address)
    pool = words(worker[OWN_POOL])
    seen = idle = 0
    while worker[NUMBER]:
        if atomic_load(pool, EPOCH) != seen:
            seen, idle = atomic_load(pool, EPOCH), 0
            atomic_add(pool, INSIDE, 1)
            stage_address = atomic_load(pool, STAGE)
            if stage_address and worker[NUMBER] < pool[THREADS]:
                claim_chunks(worker[OWN_POOL], stage_address, worker[NUMBER])
            atomic_add(pool, INSIDE, -1)
        elif idle < YIELDS_BEFORE_SLEEP and worker[NUMBER] < pool[THREADS]:
            idle += 1
            call_address(pool[YIELD])
        else:
            # Whoever clears the flag owes one release of the lock, unless it is this thread.
            atomic_swap(worker, ASLEEP, 1)
            if atomic_load(pool, EPOCH) == seen or atomic_swap(worker, ASLEEP, 0) == 0:
                acquire_lock(worker[LOCK], 1)
            idle = 0


@native
def join_team(pool_address: int) -> None:
    pool = words(pool_address)
    thread = call_address(pool[TEAM_NUMBER]) & C_INT
    if thread < pool[THREADS]:
        claim_chunks(pool_address, pool[TEAM_STAGE], thread)


@native
def share_stage(pool_address: int, stage_address: int, slots_address: int, team: int) -> None:
    pool, claims = words(pool_address), claim_words()
    chunks = words(stage_address)[table.CHUNKS]
    for chunk in range(chunks):
        claims[chunk] = 0
    pool[SLOTS], pool[CLAIMS] = slots_address, address_of(claims, 0)
    if team and pool[START_TEAM]:
        pool[TEAM_STAGE] = stage_address
        call_address(pool[START_TEAM], pool[JOIN_TEAM], pool_address, 0, 0)
        return
    atomic_swap(pool, STAGE, stage_address)
    atomic_add(pool, EPOCH, 1)
    for number in range(1, smaller(pool[THREADS], chunks)):
        worker = words(address_of(pool, WORKERS + number * WORKER_SIZE))
        if atomic_load(worker, ASLEEP) and atomic_swap(worker, ASLEEP, 0):
            release_lock(worker[LOCK])
    claim_chunks(pool_address, stage_address, 0)
    atomic_swap(pool, STAGE, 0)
    spins = 0
    while atomic_load(pool, INSIDE):
        spins += 1
        if spins > SPINS_BEFORE_YIELD:
            call_address(pool[YIELD])


@native
def execute(plan_address: int, slots_address: int) -> None:
    """The slots hold 0, then the addresses of the plan's arguments, results and workspace.

    A kernel that finds a bad index sets the first to 1, which ends the plan after that stage.
    """
    plan = words(plan_address)
    pool = words(plan[table.POOL])
    stage = words(address_of(plan, table.PLAN_HEADER + 2 * plan[table.ARGUMENTS]))
    team = call_address(pool[TEAM_SIZE]) & C_INT if plan[table.BORROWS_TEAM] else 0
    shared = pool[THREADS] > 1 and team != 1
    for _ in range(plan[table.STAGES]):
        chunks = stage[table.CHUNKS] if is_due(address_of(stage, 0), slots_address, 0) else 0
        if chunks > 1 and shared and atomic_swap(pool, BUSY, 1) == 0:
            share_stage(plan[table.POOL], address_of(stage, 0), slots_address, team)
            atomic_swap(pool, BUSY, 0)
        else:
            for chunk in range(chunks):
                run_chunk(address_of(stage, 0), slots_address, chunk, 0)
        if words(slots_address)[0]:
            return
        stage = words(address_of(stage, stage[table.SIZE]))
