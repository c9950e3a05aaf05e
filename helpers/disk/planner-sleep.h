/* The planner's check of a job file that has both Exec= and a setting to pause. */
#pragma once

#include "settings.h"

int plan_check_sleep(const Settings *settings, Error *error);
