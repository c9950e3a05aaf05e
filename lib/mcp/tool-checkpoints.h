#pragma once

#include "tool-definition.h"

extern const Tool tool_checkpoint, tool_restore;
