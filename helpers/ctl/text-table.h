/* Prints a table whose columns are as wide as their contents. */
#pragma once

#include "json.h"

/* All zeroes is an empty table. */
typedef struct TextTable {
    json_t *rows;
} TextTable;

void table_done(TextTable *table);
#define auto_table ON_EXIT(table_done)

void table_begin_row(TextTable *table);
/* Adds cells to the last row. They must be safe to print. */
#define table_add(table, ...) table_add_cells(table, (const char *const[]){__VA_ARGS__, NULL})
void table_add_cells(TextTable *table, const char *const *cells);
void table_print(const TextTable *table);
