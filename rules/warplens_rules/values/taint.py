"""What a value depends on, as bits that every operation merges."""

THREAD_AXES = (1 << 0, 1 << 1, 1 << 2)
BLOCK_AXES = (1 << 3, 1 << 4, 1 << 5)
GRID_SIZE_AXES = (1 << 6, 1 << 7, 1 << 8)
THREAD = sum(THREAD_AXES)
BLOCK = sum(BLOCK_AXES)
GRID_SIZE = sum(GRID_SIZE_AXES)
POSITION = THREAD | BLOCK

LOADED = 1 << 9
# Differs between threads whatever its operands are, like the result of an atomic.
VARYING = 1 << 10
# Passed between lanes, so that equal results can't be told from different ones.
EXCHANGED = 1 << 11
UNMODELLED = 1 << 12
SIZEOF = 1 << 13
# One of the values that the source admits: it came from one side of a branch that can't be decided.
CHOSEN = 1 << 14
# Held to a limit by `min`, as when idle threads load the last element and drop it.
CLAMPED = 1 << 15
# Forgotten when rounds of a loop were left out.
LOST = 1 << 16
# Stems from an atomic or a `volatile` load, by which threads tell each other how far they are.
SIGNALLED = 1 << 17

# Each sampled input has a bit of its own from here up.
FIRST_INPUT = 18
SAMPLED = -1 << FIRST_INPUT
NOT_FROM_SOURCE = SAMPLED | CHOSEN

# In a replay, data is made up. Its bits lie above those of the inputs, and say what became of it.
_DATA = FIRST_INPUT + 160
# It was compared: by `<` and its kin, for equality, or with a thread's index or a loop's counter.
THRESHOLD, MATCH, BOUND = 1 << _DATA, 2 << _DATA, 4 << _DATA
# It came from places that differ within a warp, between the warps of a block, and between blocks.
IN_WARP, IN_BLOCK, IN_GRID = 8 << _DATA, 16 << _DATA, 32 << _DATA
# Equal values are to be expected: it is a byte, or a float that was scaled.
BINNED = 64 << _DATA
# It went through an operator that gives different numbers the same result, as `%` does.
FOLDED = 128 << _DATA
# It stems from a floating-point argument or constant that was made up, such as a scale.
SCALED = 256 << _DATA
# Each buffer has a bit of its own from here up.
FIRST_BUFFER = _DATA + 9
MADE_UP = -1 << FIRST_BUFFER
DATA = -1 << _DATA
