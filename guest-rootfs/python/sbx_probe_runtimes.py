"""The part of `sbxctl audit-clones` that looks at other runtimes than the interpreter's own.

Each witness is a small program that is started before a fork. For each line of its input it prints
one line, with the next value of each of its generators. It is used if the image has its runtime.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

PYTHON = "import random\nwhile input(): print(random.random(), flush=True)"
BASH = "while read -r; do echo $RANDOM.$RANDOM.$RANDOM; done"
PERL = '$| = 1; print rand(), "\\n" while <STDIN>'

NODE = """
const { randomBytes, randomInt, randomUUID } = require("crypto");
const { Worker, isMainThread, parentPort } = require("worker_threads");
const { random } = Math;
const draw = () => [random(), randomBytes(16).toString("hex"), randomUUID(), randomInt(2 ** 47)];
if (isMainThread) {
  const worker = new Worker(__filename);
  process.stdin.on("data", () => worker.postMessage(null)).on("end", process.exit);
  worker.on("message", (drawn) => console.log(...draw(), ...drawn.slice(0, 3)));
} else {
  parentPort.on("message", () => parentPort.postMessage(draw()));
}
"""

GO = """
package main

import ("bufio"; "fmt"; "math/rand"; "os"; "time")

func main() {
    rand.Seed(time.Now().UnixNano())
    for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
        fmt.Println(rand.Uint64())
    }
}
"""

JAVA = """
class Witness {
    public static void main(String[] arguments) throws Exception {
        java.util.Scanner lines = new java.util.Scanner(System.in);
        while (lines.hasNextLine() && lines.nextLine() != null)
            System.out.println(Math.random());
    }
}
"""


class Runtime(NamedTuple):
    program: str  # The image must have this.
    file: str
    source: str
    command: str  # A shell runs this in the file's folder.
    items: tuple[str, ...]
    is_reseeded: bool


NODE_ITEMS = (
    "Node's Math.random",
    "Node's crypto.randomBytes",
    "Node's crypto.randomUUID",
    "Node's crypto.randomInt",
    "a Node worker's Math.random",
    "a Node worker's crypto.randomBytes",
    "a Node worker's crypto.randomUUID",
)
RUN_PYTHON = f"exec {sys.executable} main.py"
RUN_GO = "CGO_ENABLED=0 go build main.go && exec ./main"
RUNTIMES = (
    Runtime("python3", "main.py", PYTHON, RUN_PYTHON, ("another Python's random.random",), True),
    Runtime("bash", "main.sh", BASH, "exec bash main.sh", ("a running bash's $RANDOM",), True),
    Runtime("node", "main.cjs", NODE, "exec node main.cjs", NODE_ITEMS, True),
    Runtime("perl", "main.pl", PERL, "exec perl main.pl", ("Perl's rand",), False),
    Runtime("go", "main.go", GO, RUN_GO, ("Go's math/rand",), False),
    Runtime(
        "javac", "Witness.java", JAVA, "exec java Witness.java", ("Java's Math.random",), False
    ),
)


class Witness:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        folder = tempfile.mkdtemp()
        Path(folder, runtime.file).write_text(runtime.source)
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            runtime.command, shell=True, cwd=folder, stdin=pipe, stdout=pipe, bufsize=0
        )
        # A generator may seed itself only at its first draw, which must come before the fork.
        self.draw()

    def draw(self) -> dict[str, object]:
        assert self.process.stdin and self.process.stdout
        os.write(self.process.stdin.fileno(), b"next\n")
        values = self.process.stdout.readline().decode().split()
        if len(values) != len(self.runtime.items):
            raise RuntimeError(f"the witness in {self.runtime.file} has failed")
        return dict(zip(self.runtime.items, values, strict=True))


def start_witnesses() -> list[Witness]:
    return [Witness(runtime) for runtime in RUNTIMES if shutil.which(runtime.program)]
