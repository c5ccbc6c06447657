"""The layout of a plan, a flat array of int64 words that the native driver walks.

A plan is a header and then stages, with a barrier between them. A stage cuts a space into
tiles and deals these out in chunks. On each tile it makes its calls in order, so a later pass
finds in cache what an earlier one read. Each record starts with its own size in words.
"""

SIZE = 0

# A stage or a call with a WHEN_SLOT is skipped if the bool that these lead to is false.
WHEN_SLOT, WHEN_OFFSET, WHEN_THREAD_STRIDE = range(1, 4)

# A plan. Then come, for each argument, its position in the call and its form; then the stages.
POOL, STAGES, ARGUMENTS, RESULTS, RETURNED, RELEASES_GIL, BORROWS_TEAM = range(1, 8)
PLAN_HEADER = 8
RETURN_FIRST = -1  # For RETURNED: the first result itself, not a tuple.
# An argument is an array, an object that holds its own number, or a Python integer.
ARRAY, BOXED, INTEGER = range(3)

# A stage. Then come its shape, its tile's shape, and its calls.
RANK, TILES, CHUNKS, CALLS = range(4, 8)
STAGE_HEADER = 8

# A call. Then come the stage's dimensions from innermost out (0, of size 1, stands for one that
# the call does not walk), and its operands. With a GROUPS_SLOT, its rows are those of a list
# of entries; that slot and offset lead to where each tile's list starts.
KERNEL, OPERANDS, GROUPS_SLOT, GROUPS_OFFSET = range(4, 8)
CALL_HEADER = 8
# An entry is a row's number, and in its low bits the row's segment, counted from the tile's first.
SEGMENT_BITS = 15
NO_SEGMENT = (1 << SEGMENT_BITS) - 1

# An operand. Then come its strides in the call's order, and the strides from tile to tile.
SLOT, OFFSET, CHUNK_STRIDE, THREAD_STRIDE, INDEX_STRIDE, LIMIT, FILL, AHEAD = range(1, 9)
COLUMN_STRIDE = OPERAND_HEADER = 9
ROW_STRIDE = 10

# The tile that a kernel is given. Then come each operand's address and record.
ROWS, COLUMNS, ENTRIES = range(3)
TILE_HEADER = 3

MAX_RANK = 68
MAX_OPERANDS = 512
MAX_CHUNKS = 1024
