"""What a rebuild of a Dockerfile takes, beside the first build."""

import tempfile
from pathlib import Path

from measure import heading, milliseconds, target, timed

STEPS = "FROM base\nRUN mkdir /app\nRUN seq 100000 >/numbers\n"


def rebuilding():
    heading("sbxctl image build, of two RUN steps and an ENV on base")
    if not Path("/var/lib/sbx/images/builder").exists():
        print("  left out; give --image builder")
        return
    with tempfile.TemporaryDirectory() as context:

        def build(last_step):
            Path(context, "Dockerfile").write_text(STEPS + last_step)
            return timed(
                "sbxctl", "image", "build", "--quiet", "--file", f"{context}/Dockerfile", "bench"
            )

        first, changed, unchanged = build("ENV A=1\n"), build("ENV A=2\n"), build("ENV A=2\n")
    timed("sbxctl", "image", "remove-cache", "bench")
    timed("sbxctl", "image", "remove", "bench")
    milliseconds("the first build", [first])
    milliseconds("with another last step", [changed])
    milliseconds("unchanged", [unchanged])
    target("the first build, over an unchanged one", first / unchanged, "x", least=100)
