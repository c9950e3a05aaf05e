/* Plans a start from a snapshot that a local user has lent to a task; see loan.h. */
#pragma once

#include "spec.h"

/* Whether From= is a loan, and the job's owner may name one. For anybody else it is only an invalid name. */
bool plan_is_from_loan(const Spec *spec);
/* As plan_snapshot(). From= becomes the snapshot's name, and the answer gets the member snapshot_owner. */
int plan_lent_snapshot(Spec *spec, json_t **ret_record, json_t *answer, Error *error);
