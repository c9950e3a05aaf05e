package sbx

import (
	"errors"
	"fmt"
	"time"
)

// ErrTooLarge is in the error for a file or an archive that is larger than Config.MaxBytes.
var ErrTooLarge = errors.New("sbx: the answer is too large")

// ErrStillRunning says that WaitTimeout ran out of time.
var ErrStillRunning = errors.New("sbx: the execution is still running")

// These are in the OutcomeError for each status. Test for them with errors.Is.
var (
	ErrExitCode    = errors.New("sbx: the program did not succeed")
	ErrTimedOut    = errors.New("sbx: the program ran past its timeout")
	ErrOutOfMemory = errors.New("sbx: the program ran out of memory")
	ErrFailed      = errors.New("sbx: the program never started")
	ErrAborted     = errors.New("sbx: the run was cancelled; the program is not at fault")
	ErrVanished    = errors.New("sbx: the sandbox was taken away; the program is not at fault")
)

var errorOfStatus = map[Status]error{
	StatusExited:      ErrExitCode,
	StatusTimedOut:    ErrTimedOut,
	StatusOutOfMemory: ErrOutOfMemory,
	StatusFailed:      ErrFailed,
	StatusAborted:     ErrAborted,
	StatusVanished:    ErrVanished,
}

// OutcomeError says that a program did not end as the check asked.
type OutcomeError struct {
	Result *Result
}

func (e *OutcomeError) Error() string {
	text := "sbx: the program did not exit"
	if known := e.Unwrap(); known != nil {
		text = known.Error()
	}
	ending := string(e.Result.Status)
	if e.Result.Reason != "" {
		ending += ", " + e.Result.Reason
	}
	text += " (" + ending + ")"
	if e.Result.Message != "" {
		text += ": " + e.Result.Message
	}
	return text
}

// Unwrap returns the status's error, or nil for a status that this package does not know.
func (e *OutcomeError) Unwrap() error { return errorOfStatus[e.Result.Status] }

// APIError says that the API refused a request. Match on Code; sbx-api(8) lists them.
type APIError struct {
	ErrorDetail
	HTTPStatus int
	RetryAfter time.Duration
}

func (e *APIError) Error() string {
	return fmt.Sprintf("sbx: %s (%s, %s)", e.Message, e.Code, e.RequestID)
}

// TransportError says that no complete answer came from the API, even after the retries.
type TransportError struct {
	Err       error
	Retryable bool
}

func (e *TransportError) Error() string { return "sbx: no answer from the API: " + e.Err.Error() }

// Unwrap gives the cause.
func (e *TransportError) Unwrap() error { return e.Err }

// outcomeIn returns the sandbox's outcome, if err says that it has ended or is paused.
func outcomeIn(err error) *Outcome {
	var refusal *APIError
	if errors.As(err, &refusal) {
		return refusal.Outcome
	}
	return nil
}
