/* Turns the description of a chart in sbx.eval(7) into the form that E2B's SDKs read. */
#pragma once

#include "json.h"

/* Returns NULL if the chart has no plot. A guest wrote the chart, so it may be any JSON. */
json_t *chart_for_e2b(const json_t *chart);
/* Returns a label as a string. A guest may give a number or an array in its place. */
json_t *label_as_text(const json_t *label);
