/* The verb forward. */
#pragma once

#include "verb-table.h"

VerbFunction verb_forward;
