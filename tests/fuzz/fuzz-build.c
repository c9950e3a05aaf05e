/* Fuzzes what a build parses on the host: a Dockerfile, a .dockerignore, the builder's log and result, and
 * the steps of an E2B template. */
#include "build-ignore.h"
#include "build-log.h"
#include "build-result.h"
#include "fuzz.h"
#include "template-plan.h"

static void run_dockerfile(Input input) {
    auto_free char *text = input_text(input);
    auto_free char *normal = dockerfile_normalize(text);
    ON_EXIT(outline_done) Outline outline = {0};
    Error error = {0};

    if (!accepted(outline_parse(normal, (char *[]){"A=b", NULL}, &outline, &error), &error))
        return;
    REQUIRE(strlen(outline.adapted) == strlen(normal));
    STRV_EACH (image, outline.images)
        REQUIRE(strlen(*image) <= OUTLINE_WORD_MAX);
    REQUIRE(outline_find_line(&outline, (StepNumber){1, 2, 3}) <= input.left);
}

/* The first line is a folder's path, and the rest are the patterns. */
static void run_ignore(Input input) {
    auto_free char *folder = take_line(&input);
    auto_free char *inside = text_format("%s/file", folder);
    auto_strv char **patterns = NULL;
    Error error = {0};

    if (!accepted(ignore_parse((const char *)input.at, input.left, &patterns, &error), &error))
        return;
    if (strlen(inside) < PATH_MAX && ignore_skips(patterns, folder, true))
        REQUIRE(ignore_skips(patterns, inside, false));
}

static int check_line(void *userdata, const char *line) {
    REQUIRE(is_safe_to_show(line));
    return 0;
}

static void run_log(Input input) {
    ON_EXIT(build_log_done) BuildLog log = {.emit = check_line};

    REQUIRE(build_log_feed(&log, input.at, input.left) == 0);
    REQUIRE(build_log_flush(&log) == 0);
    auto_free char *tail = build_log_tail(&log);
    REQUIRE(strlen(tail) <= LOG_TAIL_MAX && utf8_valid(tail, strlen(tail)));
}

static void run_result(Input input) {
    auto_json json_t *config = NULL, *again = NULL;
    Error error = {0};

    if (!accepted(build_result_parse(input.at, input.left, &config, &error), &error))
        return;
    REQUIRE(name_valid(json_get_text(config, "user", "")));
    REQUIRE(!json_object_get(config, "start_command"));
    auto_free char *text = json_dumps(config, JSON_COMPACT);
    if (strlen(text) <= BUILD_CONFIG_MAX)
        REQUIRE(build_result_parse(text, strlen(text), &again, &error) == 0 && json_equal(config, again));
}

/* No text of a step may become an instruction, a stage or an image. */
static void run_template(Input input) {
    ON_EXIT(template_plan_done) TemplatePlan plan = {0};
    ON_EXIT(outline_done) Outline outline = {0};
    auto_json json_t *body = NULL;
    Error error = {0};

    if (json_parse_object(input.at, input.left, &body) < 0)
        return;
    TemplateOrder order = {.body = body, .base = {.reference = "a", .title = "a"}, .build_id = "b"};
    if (!accepted(template_plan_make(&order, &plan, &error), &error))
        return;
    REQUIRE(outline_parse((const char *)buffer_data(&plan.dockerfile), NULL, &outline, &error) == 0);
    unsigned count = (unsigned)json_array_size(plan.lines);
    REQUIRE(outline_find_line(&outline, (StepNumber){1, count, count}) == count);
    REQUIRE(outline_find_line(&outline, (StepNumber){1, 2, count}) == 2);
    REQUIRE(outline_find_line(&outline, (StepNumber){2, 1, 1}) == 0 && strv_count(outline.images) == 1);
}

void fuzz_one(Input input) {
    fuzz_choose((Parser[]){{'d', run_dockerfile},
                           {'i', run_ignore},
                           {'l', run_log},
                           {'r', run_result},
                           {'t', run_template},
                           {0}},
                input);
}
