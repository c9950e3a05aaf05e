"""What a sandbox must hold: every file whose write was acknowledged, and no other."""

import hashlib
from dataclasses import dataclass, field

# They are on the workspace disk, on the scratch disk and in memory.
MEMORY = "/dev/shm"
FOLDERS = ("/workspace", "/tmp", MEMORY)
VOLUME = "/data"
LIST_FILES = f"md5sum {' '.join(f'{each}/f-*' for each in (*FOLDERS, VOLUME))} 2>/dev/null; :"


@dataclass(frozen=True)
class Content:
    """One line, repeated. No two writes have the same line, so any stale page shows."""

    word: str
    size: int

    def data(self):
        line = f"{self.word}\n".encode()
        return (line * (self.size // len(line) + 1))[: self.size]

    def digest(self):
        return hashlib.md5(self.data()).hexdigest()

    def command(self):
        return f"yes {self.word} | head -c {self.size}"


@dataclass
class Model:
    files: dict = field(default_factory=dict)
    # Whether the web server runs in it.
    serving: bool = False

    def copy(self):
        return Model(dict(self.files), self.serving)

    def within(self, *folders):
        return Model({path: c for path, c in self.files.items() if path.startswith(folders)})

    def disks_only(self):
        return self.within(*(folder for folder in (*FOLDERS, VOLUME) if folder != MEMORY))

    def differences(self, listing):
        """Compares it with the output of LIST_FILES. Gives each path's two digests."""
        found = {path: digest for digest, path in map(str.split, listing.splitlines())}
        wanted = {path: content.digest() for path, content in self.files.items()}
        return {
            path: {"wanted": wanted.get(path), "found": found.get(path)}
            for path in wanted | found
            if wanted.get(path) != found.get(path)
        }
