package main

import (
	"errors"

	sbx "sbx.example/sbx.git/sdk/go"
)

func contexts() {
	box := shared(client)
	succeed(must(box.Run(ctx, sh("rm -f gate; mkfifo gate"), nil)).CheckSuccess())
	execution := must(box.StartEval(ctx, "display(1); open('gate').read(); 2", nil))
	var seen []map[string]any
	// The code goes on only after its first output has arrived here.
	succeed(execution.StreamOutputs(ctx, func(output map[string]any) error {
		if seen = append(seen, output); len(seen) == 1 {
			must(box.Run(ctx, sh(": >gate"), nil))
		}
		return nil
	}))
	result := must(execution.Wait(ctx))
	equal(seen, []map[string]any{{"text/plain": "1"}, {"text/plain": "2"}})
	equal([]any{result.Outputs, *result.MainOutput, result.ExecutionCount > 0}, []any{seen, 1, true})
	listed := all(box.ListContexts(ctx))
	equal([]any{len(listed), listed[0].ID}, []any{1, "default"})

	mine := &sbx.EvalOptions{Context: "mine", Language: "bash"}
	succeed(must(box.Eval(ctx, "kept=3", mine)).CheckSuccess())
	equal(string(must(box.Eval(ctx, "echo x$kept", mine)).Stdout), "x3\n")
	equal(must(box.RestartContext(ctx, "mine")).Language, "bash")
	equal(string(must(box.Eval(ctx, "echo x$kept", mine)).Stdout), "x\n")
	succeed(box.RemoveContext(ctx, "mine"))

	unknown := must(box.Eval(ctx, "", &sbx.EvalOptions{Context: "mine", Language: "no-such"}))
	equal(unknown.Reason, "not_found")
	succeed(box.RemoveContext(ctx, "mine"))
	var refusal *sbx.APIError
	equal(errors.As(errorOf(box.RestartContext(ctx, "mine")), &refusal), true)
	equal(refusal.Code, "no_context")
}
