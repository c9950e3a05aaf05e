/* POST /execute: runs a cell, and streams what it gives. */
#pragma once

#include "call.h"

int interpreter_execute(Call *call, Error *error);
