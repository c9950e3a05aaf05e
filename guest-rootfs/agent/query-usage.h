/* Answers the question "usage": the guest's own figures for its memory and its disks. */
#pragma once

#include "child-query.h"

int answer_usage(const Query *query, Error *error);
