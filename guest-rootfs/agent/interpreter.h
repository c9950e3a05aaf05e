/* The interpreters of the sandbox's contexts. Each keeps its variables from one call to the next. */
#pragma once

#include "link.h"

typedef struct Interpreter Interpreter;

/* Starts Python for a template, and waits until it has loaded its libraries. It does nothing in an image that
 * lacks Python or the user "user". */
int interpreter_warm(usec_t timeout, Error *error);
/* A template's interpreter reseeds itself at its first call, so a save and a clone need not wait for that. If
 * it has had no call yet, this draws the seed that it will then use, so that identical clones agree. */
int interpreter_share_seed(void);
/* Undoes that in a clone that must differ. Returns the pid of that interpreter, or 0 if there is none. */
pid_t interpreter_unshare_seed(void);

/* Begins the call that a START frame describes, and starts an interpreter if its context has none. Returns a
 * descriptor that becomes readable when the call has ended. The error is filled in only for a failure that
 * has a reason. */
int interpreter_call(const Frame *call, const int streams[static STREAM_COUNT], Interpreter **ret,
                     Error *error);
/* Adds how the call ended to its EXIT frame. The pointer is not valid afterwards. */
void interpreter_finish_call(Interpreter *interpreter, Fields *exit);

/* Interrupts the running call as Ctrl-C would, which keeps the variables. */
void interpreter_interrupt(const Interpreter *interpreter);
void interpreter_kill(Interpreter *interpreter);
/* Signals the interpreter, and unless `main_only` is set, all that its code has started. */
void interpreter_signal(Interpreter *interpreter, int signal, bool main_only);
pid_t interpreter_pid(const Interpreter *interpreter);

/* Kills the interpreter of a context, if it has one, and all that its code has started. */
void interpreter_close(const char *context);
