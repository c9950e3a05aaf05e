#pragma once

#include "tool-definition.h"

extern const Tool tool_read_file, tool_write_file, tool_edit_file, tool_search_files;
