sbx.e2b-interpreter(7)

# NAME

sbx.e2b-interpreter - E2B's code interpreter on sbx

# DESCRIPTION

Once *sbx-e2b*(8) is set up and the image *data* is built, E2B's code interpreter runs a notebook's
cells in a sandbox:

```
from e2b_code_interpreter import Sandbox

with Sandbox.create() as box:
    box.run_code("import pandas as pd; sales = pd.Series([3, 4])")
    cell = box.run_code("sales.plot.bar();")
    print(cell.results[0].chart.elements[0].value)
```

*sbx-e2b*(8) serves E2B's interpreter packages for Python and JavaScript. No server runs in the guest.
A cell is an eval, *sbx.eval*(7), so it works with any template whose image has Python. With IPython, a
cell also has magics, *!command* and *display()*. The default template, code-interpreter-v1, is the
image *data*.

Release 2.8.1 of the Python package ignores *E2B_SANDBOX_URL*. It needs wildcard DNS and TLS; see
"Clients that use host names" in *sbx-e2b*(8).

# CELLS

As on E2B, a cell runs as root, and starts in /home/user. Python also finds the packages that *pip* has
installed for the user *user*. A call's *envs* hold for that call alone.

A client that hangs up interrupts its cell, which is how the SDKs' timeouts work. So does a restart
of sbx-e2b, or a pause of the sandbox. In a fork or a snapshot, a cell that was running is interrupted
in the copy alone. The variables are kept, unless the cell ignores the interrupt for five seconds. A cell
runs for at most *MaxTimeout=*, or the key's ceiling on timeouts.

A request may have 4M, with its code. All that a cell prints is passed on, and a cell waits for a
client that reads slowly. The execution count comes at the end of the reply.

An exception gives an error with its name. These other errors have sbx's explanation as their value:

*ContextRestarting*
	The interpreter has crashed or run out of memory. The next cell starts with no variables.

*ExecutionAborted*
	The cell was cancelled, its context was restarted or removed, or it was refused while it
	waited for its turn.

*ExecutionTimedOut*
	The cell has reached the limit above.

*UnexpectedEndOfExecution*
	The interpreter could not start, or the sandbox has ended. In the second case the connection is
	then cut, and the SDK raises its exception for a timeout.

A cell that ends with an exit code other than 0 gives the error *SystemExit*, with that code. sbx adds a
line to standard error if the variables were lost before the cell, if a disk ran full, or if the cell has
failed after the network refused it.

# RESULTS

Each output becomes a result. Python runs with *SBX_EVAL_FULL_DATA* and
*SBX_EVAL_SHOW_SAVED_IMAGES*, which *sbx.eval*(7) describes. So a list or a dict has
*json*, and an image that is saved to a file is shown. A type that E2B has no member for is in *extra*.

A DataFrame has *data*, with about 85,000 values at most. If rows or columns are left out, *extra* has
application/vnd.sbx.omitted+json, with the counts *rows* and *columns*. A missing value is null, and a
list in a cell is text.

A figure has *png* and *chart*. A chart has at most 16,000 points or bars; of more, sbx picks some at
even steps. It differs from E2B's in these ways:

- A figure of plotly has a chart too, and so does a box plot that is not filled.
- Markers with no line are a scatter chart. Together with a line, they are a line chart.
- Only the ticks in view are listed, and those of a categorical axis are its categories.
- A bar of a histogram is labelled with the middle of its bin.

# CONTEXTS AND LANGUAGES

A context is a named context of sbx's, so *sbxctl context list* shows it, and it outlives a restart of
sbx-e2b. Its name starts with *e2b-*, and E2B's clients see no others. A sandbox can have 32 in all.

The list always has the default contexts for Python and JavaScript. Each starts with its first cell.

The languages are those of *sbx.language*(7). The images *data* and *dev* run Python, JavaScript and
bash. Any other language, such as R, Java or TypeScript, needs an image with a Jupyter kernel for it.
A language that the sandbox lacks is refused with the status 400.

The SDKs send only the traffic token with the calls about contexts. So whoever has that token can list,
create, restart and remove them. To run code takes the sandbox's access token.

# SEE ALSO

*sbx-e2b*(8), *sbx.eval*(7), *sbx.language*(7)
