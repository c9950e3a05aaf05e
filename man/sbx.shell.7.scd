sbx.shell(7)

# NAME

sbx.shell - kept shells, signals, and what an execution reports about its processes

# DESCRIPTION

A *kept shell* is a bash in a sandbox that keeps its folder, variables, functions, aliases, options
and background jobs from one call to the next:

```
box=$(sbxctl create --image dev --workspace .)
sbxctl exec --shell main "$box" -- 'cd project; source .venv/bin/activate'
sbxctl exec --shell main "$box" -- 'npm run dev >dev.log 2>&1 &'
sbxctl exec --shell main --timeout 2min "$box" -- 'pytest -x'
sbxctl shell list "$box"
sbxctl shell close "$box" main
```

The first call with a name starts the shell. Each call is an execution, with its own id, input,
output, exit code and timeout. Calls to one shell take turns in the order of their arrival, and a
call's timeout starts with its turn. Different shells run at the same time. The API and the SDKs have
the same operations; see *sbx-api*(8).

The image must have *bash*, 4.4 or later, in the sandbox's *PATH*. If it has none, the call fails
with the reason not_found.

# A CALL

The words of the command are joined with spaces, and bash reads them as *source* reads a file. So an
open quote is a syntax error, a here-document ends with the text at the latest, and *return* ends
the call. The exit code is that of the text's last command, and the next call finds it in $?.

bash runs as an interactive shell with no terminal and no job control, and reads no start-up file.
A call can read one itself, with *source ~/.bashrc*.

Standard input, output and error are the call's own. A redirection of these three with *exec* lasts
until the call ends. A call does not wait for its background jobs. What they write after the call has
ended is discarded, so send it to a file.

*--env*, *--env-file* and *--secret*
	Set variables for this call alone. Afterwards each has its old value again. To keep one,
	assign it to another name in the text. The sandbox's own variables are set when the shell
	starts.

*--cwd*
	Changes the shell's folder before the text runs, as *cd* does. The shell stays there.

*--user*
	A shell runs as the user of its first call. A call for another user fails with the reason
	other_user, and so does a call that names none if the shell's user is not the sandbox's.

A call cannot have a terminal.

# TIMEOUTS

A timeout or a cancel kills every process that the call has started, and bash gives up the rest of
the text. The shell's state stays as the text has left it, and the background jobs of earlier calls
keep running. If bash has not given up the text after 5 seconds, it is killed too.

sbx stops the text with SIGINT and signal 62, and resets their traps at the start of each call.

# WHEN THE STATE IS LOST

A shell ends if the text runs *exit*, if a command fails under *set -e*, if *exec* replaces it with a
program and that ends, or if it is killed. It also ends if a process of its current call runs the
sandbox out of memory, and if the text defines a function named builtin.

The call then has the shell's own ending, and its record has *state_lost* set to true. If the shell
ended between two calls, the second one runs in a new shell, and has *state_lost* set. In both cases
the message says so, and *sbxctl* prints it on standard error.

The next call with that name starts a new shell. The background jobs of a shell that has ended keep
running, as those of any command do.

# LISTING AND CLOSING

A sandbox can have 32 shells. A call that would start another fails with the reason over_limit. A
shell that has ended between two calls is listed, and counts, until it is called or closed.

Closing a shell kills it and its background jobs, and cancels the call that it runs. A shell
remembers the running jobs of 64 calls; older ones are left alone.

A shell between calls is not activity, and neither are its background jobs. So they do not keep a
sandbox from reaching its *Idle=* time.

# PAUSES AND CLONES

Shells are saved with their sandbox. In a clone, each shell gets a new seed for $RANDOM, even in the
middle of a call, unless the clone is *--identical*; see *sbx.clone*(7). Before its next call it also
gets the clone's $HOSTNAME, and each variable of the sandbox that has changed.

A save of the disks alone ends every shell. A rollback gives back the shells of its snapshot as they
were then, and ends the others. The next call to a shell that was ended has *state_lost* set.

# SIGNALS

To send a signal to any execution, and see how it ends:

```
id=$(sbxctl exec --detach "$box" -- python3 -m http.server)
sbxctl kill --signal TERM "$box" "$id"
sbxctl attach "$box" "$id"
```

A signal goes to every process that the execution has started, even one with a session of its own.
With *--kill-whom main* it goes to the first process alone. Unlike a cancel, a signal does not decide
the ending. A command that dies of it has exited with the reason signal, one that handles it has its
own exit code, and one that ignores it goes on.

In a call to a shell, the signal spares the shell and the jobs of earlier calls. After HUP, INT, QUIT,
KILL or TERM, bash waits for the command that it is running, and then gives up the rest of the text.
The call ends with that signal, and the shell keeps its state. The first process of a call is the shell
itself, and that of an *eval* is the interpreter.

# WHAT AN EXECUTION REPORTS

These are members of the execution's record, *sbx.run*(5). The guest reports them, so code that has
become root there can forge them. Do not bill by them.

*pid*
	The process's id in the guest, from the moment that it has started. For a call, it is the id
	of the shell or of the interpreter.

*cpu_usec*
	The CPU time that all of the execution's processes had used when it ended.

*memory_peak_bytes*
	The most memory that they had together, which includes the files that they brought into the
	page cache. A figure of 2M or less may be that of an earlier execution. For a call to a shell,
	it leaves out what the shell had before. For an *eval*, it is the interpreter's peak since its
	start. It is absent if the guest's kernel is older than Linux 5.19.

A sandbox that version 0.1.0 started or saved reports none of them. It refuses kept shells,
signals and *--wait-for-output* with the reason old_agent.

# SEE ALSO

*sbx*(7), *sbxctl*(1), *sbx-api*(8), *sbx.clone*(7), *sbx.run*(5), *bash*(1)
