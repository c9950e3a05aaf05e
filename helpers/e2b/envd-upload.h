/* POST /files */
#pragma once

#include "call.h"

int envd_upload(Call *call, Error *error);
