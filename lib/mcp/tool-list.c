#include "tool-list.h"

#include "tool-checkpoints.h"
#include "tool-code.h"
#include "tool-endings.h"
#include "tool-files.h"
#include "tool-port.h"
#include "tool-shell.h"
#include "tool-source.h"

/* A client sends the whole list to the model with every turn, so each word in it has a price. */
static const Tool *const tools[] = {
    &tool_shell,        &tool_run_code,    &tool_read_file,    &tool_write_file, &tool_edit_file,
    &tool_search_files, &tool_expose_port, &tool_query_source, &tool_checkpoint, &tool_restore,
};

static const char instructions[] =
    "All of these tools work in one private Linux virtual machine, which starts at your first call. "
    "It is safe for untrusted code. Work in /workspace. Of the user's files it has only a copy of a folder, "
    "there, if the user has given one. The user sets its network, data sources and size. "
    "While you make no calls it sleeps, and its background jobs stand still.";

static int run_tool(ToolCall *call, Error *error) {
    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        if (!str_equal(tools[i]->name, call->request->tool))
            continue;
        int r = tool_check_arguments(tools[i], call->request->arguments, &call->arguments, error);
        if (r < 0)
            return r;
        return tools[i]->run(call, error);
    }
    return tool_refuse(error, "there is no such tool");
}

static json_t *call_tool(const McpCall *request, void *userdata) {
    ON_EXIT(tool_call_done) ToolCall call = {.request = request, .sandbox = userdata};
    Error error = {0};

    int r = run_tool(&call, &error);
    if (r < 0)
        tool_explain_failure(&call, r, &error);
    return tool_call_result(&call);
}

int tool_list_open(ToolSandbox *sandbox, McpToolbox *ret, Error *error) {
    auto_json json_t *list = json_array();

    for (size_t i = 0; i < COUNT_OF(tools); i++)
        if (json_array_append_new(list, tool_to_json(tools[i])) < 0)
            return error_oom(error);
    *ret = (McpToolbox){
        .instructions = instructions, .tools = TAKE(list), .call = call_tool, .userdata = sandbox};
    return 0;
}
