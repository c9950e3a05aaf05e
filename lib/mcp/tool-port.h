#pragma once

#include "tool-definition.h"

extern const Tool tool_expose_port;
