"""Cells that must give the same under `eval` as under ipykernel. They share one state."""

import re

SHOW = "from IPython.display import *\n"
PLOT = "plt.figure(figsize=(2, 1.5)); "

CELLS = {
    "sum": "1 + 1",
    "last result": "_ * 10",
    "history": "Out[1], In[1]",
    "assignment": "x = 5",
    "semicolon": "x + 1;",
    "none": "None",
    "only the last expression": "1\n2\n3",
    "expression in a block": "if x:\n    x",
    "both streams": "import sys\nprint('out')\nprint('err', file=sys.stderr)\n'done'",
    "unicode": "print('größe 漢字 🙂'); 'é'",
    "pretty list": "list(range(40))",
    "pretty types": "{3, 1, 2}, int, {'b': 1, 'a': [2]}",
    "indented cell": "    y = 2\n    y * x",
    "pasted prompts": ">>> z = 3\n>>> z + 1",
    "name": "__name__",
    "pickle": "import pickle\nclass P: pass\ntype(pickle.loads(pickle.dumps(P()))).__name__",
    "source": "import inspect\ndef f():\n    return 1\ninspect.getsource(f)",
    "exception": "print('before')\n1 / 0",
    "syntax error": "def broken(:",
    "indentation error": "if x:\npass",
    "unknown magic": "%nothing",
    "display": "display(1, 'two'); display([3]); 4",
    "html": SHOW + "HTML('<b>bold</b>')",
    "markdown": "display(Markdown('# Title'))",
    "latex": r"Math(r'\frac{1}{2}')",
    "json": "JSON({'a': [1, None, 2.5]})",
    "svg": 'SVG(\'<svg xmlns="http://www.w3.org/2000/svg"><circle r="1"/></svg>\')',
    "javascript": "Javascript('let a = 1')",
    "raw bundle": "display({'text/plain': 'raw', 'text/csv': 'a,b'}, raw=True)",
    "own repr": "class R:\n    __repr__ = lambda s: 'R'\n    _repr_html_ = lambda s: '<hr>'\nR()",
    "own display": "class D:\n    def _ipython_display_(self): display('inner')\nD()",
    "update": "handle = display('a', display_id=True); handle.update('b')",
    "png": "import PIL.Image\nImage(PIL.Image.new('RGB', (2, 2), 'red')._repr_png_())",
    "jpeg": "PIL.Image.new('RGB', (8, 8)).save('/tmp/a.jpg'); Image(filename='/tmp/a.jpg')",
    "shell": "!echo hello",
    "shell with variables": "word = 'big'\n!echo {word} $x",
    "shell into a list": "lines = !printf 'a\\nb\\n'\nlines",
    "shell that fails": "!exit 3\n_exit_code",
    "bash": "\n%%bash\necho $((6 * 7))",
    "writefile": "%%writefile /tmp/cell.py\nran = 7\nprint('from a file')",
    "run": "%run /tmp/cell.py\nran",
    "env": "%env COLOUR=blue\nimport os; os.environ['COLOUR']",
    "cd": "%cd -q /tmp\n%pwd",
    "capture": "%%capture held\nprint('hidden')",
    "captured": "held.stdout",
    "time": "%%time\nsum(range(10))",
    "await": "import asyncio\nawait asyncio.sleep(0, 'slept')",
    "gather": "async def g(n): return n * 2\nawait asyncio.gather(g(1), g(2))",
    "async for": "async def ns():\n    yield 1\nasync for n in ns(): print(n)",
    "await that fails": "await g(None)",
    "numpy": "import numpy as np\nnp.arange(6).reshape(2, 3)",
    "frame": "import pandas as pd\ndf = pd.DataFrame({'a': [1, 2], 'b': ['x', None]})\ndf",
    "displayed frame": "display(df.describe()); df['a']",
    "wide frame": "pd.DataFrame(np.zeros((70, 30), int))",
    "inline": "%matplotlib inline\nimport matplotlib.pyplot as plt",
    "two shows": f"{PLOT}plt.plot([1, 2]); plt.show()\n{PLOT}plt.bar(['a'], [3]); plt.show()",
    "no show": PLOT + "plt.plot([3, 1])",
    "figure as the value": "fig, ax = plt.subplots(figsize=(2, 1)); ax.scatter([1], [2]); fig",
    "closed figure": PLOT + "plt.plot([1]); plt.close()",
    "figure and exception": PLOT + "plt.plot([1]); raise ValueError('late')",
    "frame's plot": "df.plot(figsize=(2, 1.5));",
    "reset": "%reset -f\n'df' in dir()",
}

# These differ between any two runs.
CHANGING = re.compile(r"0x[0-9a-f]+|^(CPU times|Wall time):.*|^(Writing|Overwriting) ", re.M)


def _steady(content):
    if not isinstance(content, str):
        return content
    # ipykernel runs a command on a terminal, which ends each line with a carriage return.
    return CHANGING.sub("", content.replace("\r\n", "\n"))


def _bundle(bundle):
    """Leaves out the types that only sbx adds. Base64 may have line breaks anywhere."""
    return {
        kind: content.replace("\n", "") if kind in ("image/png", "image/jpeg") else _steady(content)
        for kind, content in bundle.items()
        if not kind.startswith("application/vnd.sbx.")
    }


def comparable(answer):
    """Takes the answer of `eval` or of kernel_driver.py."""
    error = answer["error"] if "error" in answer else (answer["traceback"] or {}).get("type")
    return {
        "stdout": _steady(answer["stdout"]),
        # ipykernel prints a UsageError, where eval gives it as the traceback.
        "stderr": "" if error == "UsageError" else answer["stderr"],
        "outputs": [_bundle(bundle) for bundle in answer["outputs"]],
        "main_output": answer.get("main_output"),
        "execution_count": answer["execution_count"],
        "error": error,
    }
