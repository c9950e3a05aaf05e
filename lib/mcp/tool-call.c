#include "tool-call.h"

#include <stdarg.h>

#include "client-listen.h"
#include "image.h"
#include "paths.h"
#include "volume.h"

#define IMAGES_MAX 8
#define NOTE_SIZE_MAX (4 * KIB)
#define NOT_UTF8 0xff

void tool_call_done(ToolCall *call) {
    json_decref(call->arguments);
    json_decref(call->text);
    json_decref(call->structured);
    json_decref(call->images);
    buffer_done(&call->notes);
}

void tool_note(ToolCall *call, const char *format, ...) {
    char text[NOTE_SIZE_MAX];
    va_list values;

    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    if (buffer_size(&call->notes) > 0)
        (void)buffer_append(&call->notes, " ", 1);
    (void)buffer_append(&call->notes, text, strlen(text));
}

static void note_image(ToolCall *call, const char *name) {
    ON_EXIT(image_done) Image image = {0};

    if (image_open(SBX_IMAGES_DIR, name, NULL, &image, &(Error){0}) < 0)
        return;
    const char *description = json_get_text(image.manifest, "description", "");
    if (description[0] != '\0')
        tool_note(call, "Its image has: %.200s.", description);
}

static void note_volumes(ToolCall *call, const json_t *attachments) {
    const json_t *attachment;
    size_t i;

    json_array_foreach (attachments, i, attachment) {
        const char *path = json_get_text(attachment, "path", "");

        if (json_get_flag(attachment, "read_only"))
            tool_note(call, "%.255s has the user's files, read-only.", path);
        else if (attachment_writes_volume(attachment))
            tool_note(call, "%.255s outlives the sandbox, so no checkpoint can be restored.", path);
    }
}

static void note_new_sandbox(ToolCall *call) {
    auto_json json_t *machine = NULL;

    tool_note(call, "A new sandbox was started for this call.");
    if (client_read_machine(call->sandbox->connection->name, &machine) < 0)
        return;
    const json_t *settings = json_object_get(machine, "settings");
    const char *network = json_get_text(settings, key_name(KEY_NETWORK), "none");
    const char *allowed = json_get_text(settings, key_name(KEY_ALLOW), "");
    const char *sources = json_get_text(machine, "grants", "");

    note_image(call, json_get_text(settings, key_name(KEY_IMAGE), ""));
    if (str_equal(network, "none"))
        tool_note(call, "It has no network.");
    else if (str_equal(network, "public"))
        tool_note(call, "It can reach the internet.");
    else
        tool_note(call, "It can reach only: %.500s.", allowed);
    if (sources[0] != '\0')
        tool_note(call, "Its data sources are: %.500s.", sources);
    note_volumes(call, json_object_get(machine, MACHINE_VOLUMES));
    if (call->sandbox->about_workspace)
        tool_note(call, "%s", call->sandbox->about_workspace);
    if (call->sandbox->about_results)
        tool_note(call, "%s", call->sandbox->about_results);
}

int tool_connect(ToolCall *call, Error *error) {
    const ToolSandbox *sandbox = call->sandbox;

    int is_new = sandbox->connect(sandbox->userdata, error);
    if (is_new < 0)
        return is_new;
    if (is_new)
        note_new_sandbox(call);
    return 0;
}

int tool_set_result(ToolCall *call, json_t *text, json_t *structured, Error *error) {
    call->text = text;
    call->structured = structured;
    if (!text || !structured)
        return error_oom(error);
    return 0;
}

static bool has_at(const void *bytes, size_t size, size_t offset, const char *mark) {
    if (size < offset + strlen(mark))
        return false;
    return memcmp((const char *)bytes + offset, mark, strlen(mark)) == 0;
}

const char *tool_image_type(const void *bytes, size_t size) {
    if (has_at(bytes, size, 0, "\x89PNG\r\n\x1a\n"))
        return "image/png";
    if (has_at(bytes, size, 0, "\xff\xd8\xff"))
        return "image/jpeg";
    if (has_at(bytes, size, 0, "GIF87a") || has_at(bytes, size, 0, "GIF89a"))
        return "image/gif";
    if (has_at(bytes, size, 0, "RIFF") && has_at(bytes, size, strlen("RIFF") + sizeof(uint32_t), "WEBP"))
        return "image/webp";
    return NULL;
}

bool tool_add_image(ToolCall *call, const Buffer *image) {
    size_t size = buffer_size(image);

    const char *type = tool_image_type(buffer_data(image), size);
    if (!type || size > TOOL_IMAGE_SIZE_MAX)
        return false;
    if (json_array_size(call->images) == IMAGES_MAX ||
        call->image_bytes + size > call->sandbox->image_bytes_max)
        return false;

    if (!call->images)
        call->images = json_array();
    call->image_bytes += size;
    json_t *data = json_base64(buffer_data(image), size);
    json_t *block = json_pack("{s:s,s:o,s:s}", "type", "image", "data", data, "mimeType", type);
    return json_array_append_new(call->images, block) == 0;
}

json_t *tool_text(const Buffer *bytes) {
    size_t size = buffer_size(bytes);

    auto_free uint8_t *copy = malloc(size + 1);
    if (!copy)
        return NULL;
    for (size_t i = 0; i < size; i++)
        copy[i] = buffer_data(bytes)[i] ?: NOT_UTF8;
    return json_lossy(copy, size);
}

static int add_text_block(json_t *content, const json_t *text) {
    /* Some models' APIs refuse an empty block. */
    const char *shown = json_string_length(text) > 0 ? json_string_value(text) : "(empty)";

    return json_array_append_new(content, json_pack("{s:s,s:s}", "type", "text", "text", shown));
}

static int add_notes(ToolCall *call, json_t *content) {
    if (buffer_size(&call->notes) == 0)
        return 0;

    auto_json json_t *notes = tool_text(&call->notes);
    if (call->structured && json_object_set(call->structured, "note", notes) < 0)
        return -ENOMEM;
    return add_text_block(content, notes);
}

json_t *tool_call_result(ToolCall *call) {
    auto_json json_t *content = json_array();

    if (call->text && add_text_block(content, call->text) < 0)
        return NULL;
    if (call->images && json_array_extend(content, call->images) < 0)
        return NULL;
    if (add_notes(call, content) < 0)
        return NULL;
    return json_pack("{s:O,s:O*,s:b}", "content", content, "structuredContent", call->structured, "isError",
                     call->is_error);
}
