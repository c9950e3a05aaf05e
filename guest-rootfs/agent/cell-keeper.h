/* The runner of a context in bash or JavaScript. It takes calls from the agent, and has an engine run each as
 * a cell.
 *
 * Neither engine can receive a descriptor, and both have work that outlives a call, such as a background job
 * or a timer. So an engine keeps the same pipes for its whole life, and the keeper copies from them to the
 * current call. The keeper is the agent's program, executed anew as the sandbox's user. */
#pragma once

#include "link.h"

/* With this argument and a language, the agent's program runs as a keeper. */
#define CELL_KEEPER_ARGUMENT "keep-cells"

/* A function that returns an int fails with a negative errno, which ends the keeper. */
typedef struct CellEngine {
    const char *language;
    const char *program;
    /* Starts the engine with the streams that it keeps, and returns its pid. The descriptor that it gives
     * becomes readable at the end of each cell. */
    int (*start)(const int streams[static STREAM_COUNT], int *ret_end_fd);
    /* The cell's text is in the file at `source_path`. */
    int (*begin_cell)(const Frame *call, const char *source_path);
    /* Returns the cell's exit code. By then the report's summary has been written. */
    int (*finish_cell)(void);
    void (*interrupt)(void);
} CellEngine;

extern const CellEngine bash_engine, node_engine;

/* Returns NULL for a language that has no engine. */
const CellEngine *cell_engine_find(const char *language);

/* Returns the keeper's exit code, which is the engine's if that has exited. */
int cell_keeper_run(const char *language);
