#pragma once

#include "tool-definition.h"

extern const Tool tool_run_code;
