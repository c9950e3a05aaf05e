sbx.eval(7)

# NAME

sbx.eval - running code as the cells of a notebook

# DESCRIPTION

*sbxctl eval* runs code as Jupyter runs a cell, and keeps its variables for the next call:

```
box=$(sbxctl create --workspace .)
sbxctl eval "$box" <<'END'
import pandas as pd
sales = pd.read_csv("sales.csv")
display(sales.head())
!ls
END
echo 'sales.plot(title="Sales")' | sbxctl eval --json "$box"
```

Each call is an execution, with its own id, output, exit code and timeout, and with empty standard
input. It runs as the sandbox's user. The API and the SDKs have the same operations; see
*sbx-api*(8).

Python runs on the image's IPython, 8.5 or later. So *display()*, *!command*, magics such as
*%matplotlib inline*, *%pip* and *%%bash*, and a top-level *await* all work. An image without IPython
runs plain Python, and its only outputs are the last expression and matplotlib's figures.

A *context* is one interpreter with its variables, and a sandbox can have several; see *CONTEXTS*.

In a sandbox that was restored from a template, as most are, the first Python context has IPython,
numpy, pandas and matplotlib loaded already, if the image has them. This is the *warm start*. Until
its first call, that process is the first that the guest kills when memory runs out. Any other
context starts a new *python3* from the sandbox's *PATH*. So does the first one, if *Memory=* is too
small for those libraries.

# THE REPLY

With *--json*, the reply has the members of any execution, and these:

*outputs*
	What the code displayed, in order; see *OUTPUTS*.

*main_output*
	The index of the last expression's output. It is absent if there is none.

*value*
	The repr of the last expression, up to 1M characters. It is null for None. The output's
	text/plain can differ, because IPython formats it. After a semicolon there is a value, but no output.

*traceback*
	Null, or the exception as *type*, *message*, *text*, and *frames*, each with *file*, *line*,
	*function* and *code*. The exit code is then 1. SystemExit only sets the exit code.

*figures*
	The first 32 of matplotlib's figures among the outputs, each as an object with *png_base64*.
	With *--figures*, each also has *file*.

*context*, *execution_count*
	The context's name, and the call's number in it. The count starts again at 1 when the
	variables are lost.

*variables_kept*
	False if the context's interpreter ended during this call, or since the previous one.

Without *--json*, sbxctl prints the text of each output as it is made, among the standard output,
and the value at the end. It prints no figure; use *--figures* for those.

With *--json --stream*, each output is also printed at once, as a line with *output* and *is_main*.
The reply is the last line. In the API, ask for the execution's stream with *outputs_offset*, and
outputs come as events of the type output. They are in order among themselves, but not with the
events of stdout and stderr.

# OUTPUTS

An output is an object from MIME type to content, as in Jupyter. The content of application/json, and
of any type that ends in +json, is JSON. Any other content is a string, which for image/png and
image/jpeg is in base64. The usual types are those and text/plain, text/html, text/markdown,
text/latex and image/svg+xml.

The code in the sandbox chooses every byte of an output. Show its HTML or SVG only where a hostile
script can do no harm.

In JSON, a number that is not finite becomes null, an integer beyond 64 bits becomes a string, and a
date or a time becomes a string in ISO 8601.

## Tables

A DataFrame or a Series of pandas also has the type *application/vnd.sbx.table+json*:

```
{"columns": ["city", "sold"], "dtypes": ["object", "float64"],
 "index_names": [null], "index": [0, 1],
 "data": [["Oslo", 1.5], ["Lima", null]],
 "row_count": 2, "column_count": 2, "is_series": false}
```

*data* has the rows. A missing value is null, and a label of a MultiIndex is an array. The two counts
are those of the whole table. *data* has at most its first 1000 rows and 200 columns, and 20,000
cells. A cell's text is cut at 1000 characters.

## Charts

Each *plt.show()* displays pyplot's open figures and closes them, whichever backend the code has
chosen. So does the end of a call. A figure has image/png, and *application/vnd.sbx.chart+json*:

```
{"title": null,
 "axes": [{"title": "Sales", "legend": ["sold"],
           "x": {"label": "day", "scale": "linear", "limits": [0.95, 2.05],
                 "ticks": [1, 2], "tick_labels": ["1", "2"]},
           "y": {...},
           "series": [{"type": "line", "label": "sold", "count": 2,
                       "points": [[1, 3], [2, 4]]}]}]}
```

*axes* has one entry for each subplot. *scale* is datetime, categorical, or one of matplotlib's, such
as linear or log. A place on such an axis is a date, a category or a number. The *type* of a series
says what else it has:

line, scatter
	*points*, each a pair of x and y.

bar
	*horizontal*, and *bars*, each with *label*, *value*, *base* and *width*. In a histogram,
	the label is the middle of the bin.

pie
	*slices*, each with *label*, *angle* in degrees, and *radius*.

box
	*horizontal*, and *boxes*, each with *label*, *min*, *first_quartile*, *median*, *third_quartile*, *max* and up
	to 50 *outliers*. *min* and *max* are the ends of the whiskers.

rule
	*x* or *y*, for a line across the whole plot.

grid
	*shape* and *values*, for an image or a heat map. Above 1000 cells, *values* is null.

*count* says how many items a series has in the figure. Of more than 1000, sbx picks some at even
steps. A chart has at most 8000 items, 64 subplots, and 100 series in each. Other artists, and those
of a 3D plot, are only in the image.

A figure of plotly has *application/vnd.plotly.v1+json* and a chart, but no image. Its axes have only
*label* and *scale*, which may be null, and its bars only *label* and *value*. A series that is not a
line, scatter, bar or pie has the type other.

## Options

Two environment variables change what Python displays when they are set to 1. Give them to a call or
to the sandbox, with *--env*. A sandbox that has them still gets the warm start.

*SBX_EVAL_FULL_DATA*
	For a program that uses the outputs as data. A table has as many rows as fit in 85,000 values,
	and up to 1000 columns. A chart has up to 16,000 items, in one series or several. The text of a
	list or a dict has all of its items. It also comes as application/json, if it fits in an output and
	holds only numbers, strings, dates, None, numpy's arrays, and other such lists, tuples and dicts.

*SBX_EVAL_SHOW_SAVED_IMAGES*
	An image that Pillow saves under a file name is displayed too. So is a figure that
	*savefig()* writes as a PNG or a JPEG. This needs IPython.

## Limits

A call has at most 1000 outputs, of 43M in all. That holds 32M of images. Its JSON has at most 200,000
values, 90,000 of them in one output, nested 48 deep. text/plain is cut at 1M characters. Any other
type that does not fit is left out of its output, and standard error says so.

# CONTEXTS

Name a context to keep its variables and its folder apart from the others:

```
echo 'import os; os.chdir("/tmp"); year = 2024' | sbxctl eval --context sales "$box"
echo 'year, os.getcwd()' | sbxctl eval --context sales "$box"
sbxctl context list "$box"
sbxctl context restart "$box" sales
sbxctl context remove "$box" sales
```

The first call with a name starts the context, and its *--language* and *--cwd* become the context's.
A later call may leave the language out, and cannot choose another. Calls to one context take turns,
and different contexts run at the same time. They share the sandbox's files and user, so a context is
no security boundary. A sandbox can have 32. *sbx.language*(7) describes the other languages.

A named context stays in the folder that its last call left it in, unless a call has *--cwd*. Without
*--context*, Python runs in the context *default*, and another language in *default-*_LANGUAGE_. These
start each call in its *--cwd*, or else in the sandbox's folder.

A restart kills the interpreter and all that it has started, and a call that runs ends as *aborted*.
The next call starts with no variables, in the context's first folder. Restart a context after you
have upgraded a package that it had imported. A removal kills the same, and frees the name.

A pause, a snapshot and a fork keep every context, and each is reseeded in a clone; see
*sbx.clone*(7). IPython keeps no history on disk, so a template holds nothing of a session.

A sandbox that version 0.1.0 started or saved has only the default context, on plain Python. Its
*outputs* are its value and its figures, and come at the end. It refuses the rest with *old_agent*.

# THE ENVIRONMENT

The sandbox's variables act as they would in a new *python3*. The template's Python has read some of
them already, such as *TZ*, *PATH*, *PYTHONPATH*, *PYTHONHASHSEED*, the locale's, *OMP_NUM_THREADS*
and *MPLCONFIGDIR*. A sandbox that gives one of those another value does without the warm start. Any
other variable, such as a key for an API, costs nothing.

A call's own variables are in *os.environ* until the next call, and its *TZ* sets the time zone. They
do not change what Python or a library has read already. The same holds for the variables of a clone,
in a context that ran before the clone was made; restart that context to apply them fully. What the
code puts in *os.environ* lasts.

# TIMEOUTS

On a timeout or a cancel, sbx raises KeyboardInterrupt in the code, and signals the processes that
the code started. It repeats that every second, and kills the interpreter after five seconds. The
variables are then lost. They are also lost if the interpreter crashes or runs out of memory. The
message says so, and the next call starts a new interpreter.

# DIFFERENCES FROM JUPYTER

- The event loop runs only during a cell that has a top-level *await*. So *asyncio.run()* works in
  other cells, and a background task advances only while some cell awaits.
- *!command* has no terminal, so its standard error stays apart.
- An output cannot be changed. An update to one is a further output, and *clear_output()* does nothing.
  There are no widgets, and an output has no metadata.
- *Out* keeps about the last 20 results. IPython reads no configuration file.
- A traceback is in Python's own form, with no colours. *exit()* ends the call and keeps the variables.

# SEE ALSO

*sbxctl*(1), *sbx*(7), *sbx.language*(7), *sbx.shell*(7), *sbx.clone*(7), *sbx-api*(8)
