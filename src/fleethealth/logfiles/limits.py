"""How large a saved log may be. Past these it is refused, since it would take hours or all the memory."""

MAX_BYTES = 64 << 30
# A log that logrotate has truncated can begin with a long run of NULs.
MAX_BYTES_WITHOUT_LINE_END = 256 << 20
# A compressed file may unpack to this many times its size, or to the bytes that follow if those are more.
MAX_COMPRESSION_RATIO, ANY_RATIO_BYTES = 200, 1 << 30
MAX_HOSTS = 100_000
MAX_INCIDENTS = 500_000
# A line is compared with each of its host's GPUs or interfaces.
MAX_DEVICES_OF_A_HOST = 2048
