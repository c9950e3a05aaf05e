/* sbx describes a plot as a list of series, each with its own type. E2B gives a whole plot one type, and
 * calls any other mixture unknown. Its Python SDK drops a chart that lacks a member, so all are always set.
 */
#include "interpreter-charts.h"

#include "text.h"

/* Each bar repeats the name of its group, so a long name would multiply the size of the reply. */
#define GROUP_LENGTH_MAX 256
/* matplotlib works a pie's angles out in single precision, and gives 323.99999 for 324. */
#define ANGLE_STEPS_IN_A_DEGREE 1e4
#define ANGLE_MAX 360

static json_t *text_or_null(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);

    return json_is_string(value) ? value : json_null();
}

/* Returns a new reference. */
static json_t *array_or_empty(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);

    return json_is_array(value) ? json_incref(value) : json_array();
}

/* E2B's figures are floats, even if they are whole. */
static json_t *real_or_null(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);

    return json_is_number(value) ? json_real(json_number_value(value)) : json_null();
}

json_t *label_as_text(const json_t *label) {
    if (json_is_string(label))
        return json_copy((json_t *)label);
    if (!label || json_is_null(label))
        return json_string("");

    auto_free char *text = json_dumps(label, JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(15));
    return text ? json_string(text) : NULL;
}

/* Series */

/* A series that has no label is called as E2B calls it: a prefix, and its number. */
static json_t *name_of_series(const json_t *series, const char *prefix, size_t number) {
    const char *label = json_get_text(series, "label", NULL);

    if (!label)
        return json_sprintf("%s%zu", prefix, number);
    return json_lossy(label, strnlen(label, GROUP_LENGTH_MAX));
}

static void add_points(const json_t *series, size_t number, json_t *elements) {
    bool is_line = str_equal(json_get_text(series, "type", ""), "line");
    json_t *label = name_of_series(series, is_line ? "Line " : "_child", number);

    json_array_append_new(elements,
                          json_pack("{s:o,s:o}", "label", label, "points", array_or_empty(series, "points")));
}

static void add_bars(const json_t *series, size_t number, json_t *elements) {
    auto_json json_t *group = name_of_series(series, "Group ", number);
    const json_t *bars = json_object_get(series, "bars"), *bar;
    size_t i;

    json_array_foreach (bars, i, bar) {
        json_t *label = label_as_text(json_object_get(bar, "label"));

        json_array_append_new(elements, json_pack("{s:o,s:O,s:o}", "label", label, "group", group, "value",
                                                  real_or_null(bar, "value")));
    }
}

static double round_angle(double angle) {
    double size = angle < 0 ? -angle : angle;

    if (size > ANGLE_MAX)
        return ANGLE_MAX;
    int64_t steps = (int64_t)(size * ANGLE_STEPS_IN_A_DEGREE + 0.5);
    return (double)steps / ANGLE_STEPS_IN_A_DEGREE;
}

static void add_slices(const json_t *series, size_t number, json_t *elements) {
    const json_t *slices = json_object_get(series, "slices"), *slice;
    size_t i;

    json_array_foreach (slices, i, slice) {
        json_t *label = label_as_text(json_object_get(slice, "label"));
        double angle = round_angle(json_number_value(json_object_get(slice, "angle")));

        json_array_append_new(elements, json_pack("{s:o,s:f,s:o}", "label", label, "angle", angle, "radius",
                                                  real_or_null(slice, "radius")));
    }
}

static void add_boxes(const json_t *series, size_t number, json_t *elements) {
    static const char *const figures[] = {"min", "first_quartile", "median", "third_quartile", "max"};
    const json_t *boxes = json_object_get(series, "boxes"), *box;
    size_t i;

    json_array_foreach (boxes, i, box) {
        json_t *label = label_as_text(json_object_get(box, "label"));
        json_t *element = json_pack("{s:o,s:o}", "label", label, "outliers", array_or_empty(box, "outliers"));

        for (size_t j = 0; j < COUNT_OF(figures); j++)
            json_object_set_new(element, figures[j], real_or_null(box, figures[j]));
        json_array_append_new(elements, element);
    }
}

/* The type of a plot */

typedef struct Kind {
    const char *series_type;
    const char *chart_type;
    void (*add_elements)(const json_t *series, size_t number, json_t *elements);
    bool has_labels, has_ticks;
} Kind;

static const Kind line_plot = {"line", "line", add_points, .has_labels = true, .has_ticks = true};
static const Kind scatter_plot = {"scatter", "scatter", add_points, .has_labels = true, .has_ticks = true};
static const Kind bar_plot = {"bar", "bar", add_bars, .has_labels = true};
static const Kind box_plot = {"box", "box_and_whisker", add_boxes, .has_labels = true};
static const Kind pie_plot = {"pie", "pie", .add_elements = add_slices};
static const Kind unknown_plot = {.chart_type = "unknown"};

/* Returns NULL for a line across the plot, which is no data. */
static const Kind *kind_of_series(const json_t *series) {
    static const Kind *const kinds[] = {&line_plot, &scatter_plot, &bar_plot, &box_plot, &pie_plot};
    const char *type = json_get_text(series, "type", "");

    if (str_equal(type, "rule"))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (str_equal(type, kinds[i]->series_type))
            return kinds[i];
    return &unknown_plot;
}

static const Kind *kind_of_plot(const json_t *all_series) {
    const Kind *found = NULL;
    const json_t *series;
    size_t i;

    json_array_foreach (all_series, i, series) {
        const Kind *kind = kind_of_series(series);

        if (!kind || kind == found)
            continue;
        if (!found)
            found = kind;
        else if (found->has_ticks && kind->has_ticks)
            found = &line_plot; /* Such as measurements with a fitted curve. */
        else
            return &unknown_plot;
    }
    return found ?: &unknown_plot;
}

/* Axes */

/* Gives the text between the first `opening` and the next `closing`. */
static const char *find_enclosed(const char *text, const char *opening, char closing, size_t *ret_length) {
    const char *start = strstr(text, opening);
    if (!start)
        return NULL;
    start += strlen(opening);

    const char *end = strchr(start, closing);
    if (!end)
        return NULL;
    *ret_length = (size_t)(end - start);
    return start;
}

/* A label gives its unit as in "Time (s)" or "Time [s]". */
static json_t *unit_in_label(const char *label) {
    size_t round_length = 0, square_length = 0;
    const char *in_round = find_enclosed(label, " (", ')', &round_length);
    const char *in_square = find_enclosed(label, "[", ']', &square_length);

    if (in_round && (!in_square || in_round < in_square))
        return json_lossy(in_round, round_length);
    if (in_square)
        return json_lossy(in_square, square_length);
    return json_null();
}

/* Sets the member such as x_label, and takes the value. */
static void set_for_axis(json_t *chart, char axis, const char *name, json_t *value) {
    char key[32];

    snprintf(key, sizeof key, "%c_%s", axis, name);
    json_object_set_new(chart, key, value);
}

static void add_axis(json_t *chart, char name, const json_t *axis, const Kind *kind) {
    set_for_axis(chart, name, "label", json_incref(text_or_null(axis, "label")));
    set_for_axis(chart, name, "unit", unit_in_label(json_get_text(axis, "label", "")));
    if (!kind->has_ticks)
        return;
    set_for_axis(chart, name, "ticks", array_or_empty(axis, "ticks"));
    set_for_axis(chart, name, "tick_labels", array_or_empty(axis, "tick_labels"));
    set_for_axis(chart, name, "scale", json_string(json_get_text(axis, "scale", "linear")));
}

static json_t *convert_plot(const json_t *plot) {
    const json_t *all_series = json_object_get(plot, "series"), *series;
    const Kind *kind = kind_of_plot(all_series);
    json_t *elements = json_array();
    bool is_horizontal = false;
    size_t number = 0, i;

    json_array_foreach (all_series, i, series) {
        if (kind == &unknown_plot || !kind_of_series(series))
            continue;
        kind->add_elements(series, number++, elements);
        is_horizontal = json_get_flag(series, "horizontal");
    }

    json_t *chart = json_pack("{s:s,s:O,s:o}", "type", kind->chart_type, "title", text_or_null(plot, "title"),
                              "elements", elements);
    /* To E2B, x is the axis of the categories, whichever way the bars or the boxes lie. */
    if (kind->has_labels) {
        add_axis(chart, 'x', json_object_get(plot, is_horizontal ? "y" : "x"), kind);
        add_axis(chart, 'y', json_object_get(plot, is_horizontal ? "x" : "y"), kind);
    }
    return chart;
}

json_t *chart_for_e2b(const json_t *chart) {
    const json_t *plots = json_object_get(chart, "axes"), *plot;
    json_t *title = text_or_null(chart, "title");
    size_t i;

    if (json_array_size(plots) == 0)
        return NULL;
    if (json_array_size(plots) == 1) {
        json_t *only = convert_plot(json_array_get(plots, 0));
        if (json_is_null(json_object_get(only, "title")))
            json_object_set(only, "title", title);
        return only;
    }

    json_t *elements = json_array();
    json_array_foreach (plots, i, plot)
        json_array_append_new(elements, convert_plot(plot));
    return json_pack("{s:s,s:O,s:o}", "type", "superchart", "title", title, "elements", elements);
}
