"""Locks that die with their holder."""

import errno
from pathlib import Path

from filelock import FileLock, Timeout

# `status` holds a lock for an instant to learn that it is free, so whoever wants to keep one waits a little.
LOCK_WAIT_SECONDS = 3.0
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def lock_on(file: Path) -> FileLock:
    # A soft lock would outlive its holder, so a file system without flock is an error.
    return FileLock(file, fallback_to_soft=False, preserve_lock_file=True)


def is_locked(file: Path) -> bool:
    if not file.exists():
        return False
    try:
        with lock_on(file).acquire(timeout=0.01, poll_interval=0.005):
            return False
    except Timeout:
        return True
    except (OSError, NotImplementedError):  # a folder that is read-only to us, or that has no locks
        return False
