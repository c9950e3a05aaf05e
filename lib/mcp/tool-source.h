#pragma once

#include "tool-definition.h"

extern const Tool tool_query_source;
