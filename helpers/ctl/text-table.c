/* Prints a table whose columns are as wide as their contents. */
#include "text-table.h"

#define COLUMNS_MAX 24
#define COLUMN_GAP 2

void table_done(TextTable *table) {
    json_decref(TAKE(table->rows));
}

void table_begin_row(TextTable *table) {
    if (!table->rows)
        table->rows = json_array();
    json_array_append_new(table->rows, json_array());
}

void table_add_cells(TextTable *table, const char *const *cells) {
    json_t *row = json_array_get(table->rows, json_array_size(table->rows) - 1);

    for (; *cells; cells++) {
        assert(json_array_size(row) < COLUMNS_MAX);
        json_array_append_new(row, json_string_nocheck(*cells));
    }
}

void table_print(const TextTable *table) {
    size_t widths[COLUMNS_MAX] = {0};
    const json_t *row, *cell;
    size_t i, column;

    json_array_foreach (table->rows, i, row)
        json_array_foreach (row, column, cell)
            widths[column] = MAX(widths[column], json_string_length(cell));

    json_array_foreach (table->rows, i, row) {
        json_array_foreach (row, column, cell) {
            bool is_last = column + 1 == json_array_size(row);
            printf("%-*s", is_last ? 0 : (int)widths[column] + COLUMN_GAP, json_string_value(cell));
        }
        putchar('\n');
    }
}
