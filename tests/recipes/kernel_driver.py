"""Runs in a guest. It runs a JSON list of cells through ipykernel, and prints what each gave."""

import json
import os
import sys
import time

from jupyter_client.manager import start_new_kernel

PATIENCE_SECONDS = 600
DISPLAYS = ("display_data", "update_display_data", "execute_result")


def run_cell(client, code):
    answer = {"stdout": "", "stderr": "", "outputs": [], "main_output": None}

    def take(message):
        kind, content = message["msg_type"], message["content"]
        if kind == "stream":
            answer[content["name"]] += content["text"]
        if kind == "execute_result":
            answer["main_output"] = len(answer["outputs"])
        if kind in DISPLAYS:
            answer["outputs"].append(content["data"])

    begun = time.perf_counter()
    reply = client.execute_interactive(
        code, output_hook=take, allow_stdin=False, stop_on_error=False, timeout=PATIENCE_SECONDS
    )["content"]
    answer["seconds"] = time.perf_counter() - begun
    answer["execution_count"] = reply["execution_count"]
    answer["error"] = reply["ename"] if reply["status"] == "error" else None
    return answer


def main():
    cells = json.load(sys.stdin)
    # The image chooses Agg for programs. ipykernel chooses its inline backend only if none is set.
    os.environ.pop("MPLBACKEND", None)
    manager, client = start_new_kernel(startup_timeout=PATIENCE_SECONDS)
    try:
        json.dump([run_cell(client, code) for code in cells], sys.stdout)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


if __name__ == "__main__":
    main()
