/* Pauses one sandbox whose supervisor has asked for that. */
#pragma once

#include "slot.h"

/* Takes the connection that the supervisor made. A failure is reported to the supervisor, which logs it. */
int store_sleeper(int connection, const Slot *slot);
