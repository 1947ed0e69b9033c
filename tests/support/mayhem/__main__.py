import sys

from .run import play

first, count = map(int, sys.argv[1:])
for start in range(first, first + count, 1000):
    end = min(start + 1000, first + count)
    print(f"seeds {start} to {end - 1}: every promise kept, over {len(play(range(start, end)))} rungs", flush=True)
