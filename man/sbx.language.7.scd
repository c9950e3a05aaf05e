sbx.language(7)

# NAME

sbx.language - cells of bash, JavaScript and the languages of Jupyter's kernels

# DESCRIPTION

*sbxctl eval --language* runs a notebook's cell in another language than Python:

```
box=$(sbxctl create --image dev)
echo 'const words = ["a", "b"]' | sbxctl eval --language javascript "$box"
echo 'words.length' | sbxctl eval --language javascript "$box"
echo 'cd /tmp; total=3' | sbxctl eval --language bash --context build "$box"
```

Contexts, outputs, timeouts and limits are those of *sbx.eval*(7). This page has what each language
adds.

|[ *Language*
:< *The sandbox needs*
|  bash, sh, shell
:  bash, which every stock image has
|  javascript, js, node
:  Node.js 18 or later, as in the images data, dev and node
|  any other
:  a Jupyter kernel for it, and Python with jupyter_client

A cell's standard input is empty. What a background job or a timer prints goes to the cell that is
running then, and is dropped between cells. A cell of bash or JavaScript may have 64M of code.

A timeout or a cancel interrupts the cell, and the context keeps its state. If the cell ignores that
for 5 seconds, the context is ended, and the reply says that its state is lost.

# BASH

A cell runs as a call in a kept shell does, *sbx.shell*(7). Variables, functions, options and
background jobs stay. The cell's exit code is that of its last command, and it has no value and no
traceback. *exit* ends the context, and so does a failure under *set -e*.

An interrupt sends SIGINT to the command in the foreground, and skips the rest of the cell.

# JAVASCRIPT

A cell is a script in one process of Node.js, with these additions:

- *await* works at the top level.
- A later cell may declare a *let*, *const* or *class* again, with the same keyword.
- *require*, *import* and *import()* find modules from the current folder. *export* in front of a
  declaration is ignored. There is no *import.meta*.
- *process.exit()* ends the cell with that code, and not the context.

The value is that of the last expression, as *util.inspect* prints it, unless it is undefined. If it is a
promise, the cell waits for it. An array or a plain object also comes as application/json, if JSON
can hold all of it. An object at the start of a line needs parentheses, as in any script.

*display(*_value_*)* adds an output. With *{raw: true}*, the value is an object from MIME type to
content, in which an image may be a Buffer:

```
display({"image/png": require("fs").readFileSync("chart.png")}, {raw: true})
```

An exception fails the cell, and its stack is the traceback, in which the third cell is the file
<cell-3>. So does an exception in a callback, or a rejection that nothing handles, while the cell runs.
Between cells those are dropped.

Timers and servers go on between cells, and a cell does not wait for them. An interrupt stops code
that is running, even an endless loop. It cannot cancel what the cell was waiting for: if that
arrives later, the rest of the cell still runs.

# JUPYTER KERNELS

To get an image with R, put this recipe in /etc/sbx/recipes/r.conf; see *sbx.recipe*(5):

```
[Image]
Base=base
Memory=1G
Packages=python3-jupyter-client r-cran-irkernel
```

Then build the image, and run a cell:

```
sudo sbxctl image build r
box=$(sbxctl create --image r)
echo 'plot(cars); summary(cars)' | sbxctl eval --language r "$box"
```

The language is the name of a kernel, as *jupyter kernelspec list* shows it, or else a kernel's
language. Case does not matter. A sandbox with no kernel at all refuses the call as not_found. If it has
only others, the cell exits with 127 and lists them. A kernel has 5 minutes to start, within the first cell's timeout.

The kernel decides what a cell displays, and what its value is. R's gives each result as an output, and
no value. An update to an earlier output comes as a new one. A traceback has the kernel's text, and no
frames. As in Jupyter, what the kernel's process writes to its own descriptors is not shown, unless
the kernel dies.

Jupyter's protocol cannot change a running kernel's folder or variables. sbx does that with a line of
code in kernels for R and Python. Any other kernel keeps those of its first call, and a call that asks
for others is refused.

# CLONES

Contexts are saved with their sandbox. In a clone, bash and Node.js are reseeded. A kernel in any
language but Python is not, and *sbxctl fork* names it; see *sbx.clone*(7).

# SEE ALSO

*sbx.eval*(7), *sbx.shell*(7), *sbx.clone*(7), *sbxctl*(1)
