// The Go SDK's scenarios. This file has their helpers and assertions.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"

	sbx "sbx.example/sbx.git/sdk/go"
)

var (
	ctx    = context.Background()
	client = must(sbx.NewClient(nil))
)

func main() {
	map[string]func(){
		"hello": hello, "statuses": statuses, "refusals": refusals, "files": files,
		"folders": folders, "short_waits": shortWaits,

		"terminal": terminal, "large": large, "restart": restart, "interrupt": interrupt,
		"secrets": secrets, "evals": evals, "lifecycle": lifecycle, "saved_disks": savedDisks, "tasks": tasks,
		"contexts": contexts, "shells": shells, "processes": processes,
		"previews": previews, "ports": ports, "ports_behind_proxy": portsBehindProxy,
		"novelties": novelties, "rate_limit": rateLimit, "untrusted": untrusted, "sleeper": sleeper,
		"aliases": aliases, "images": images, "volumes": volumes,
	}[os.Args[1]]()
	fmt.Println(os.Args[1], "passed")
}

func succeed(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	succeed(err)
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func equal[T any](got, wanted T) {
	if !reflect.DeepEqual(got, wanted) {
		panic(fmt.Sprintf("got %.300v, and not %.300v", got, wanted))
	}
}

func as[E error](err error) (found E) {
	if !errors.As(err, &found) {
		panic(fmt.Sprintf("got %v, and not a %T", err, found))
	}
	return found
}

func complaint(result *sbx.Result, kind error) string {
	err := as[*sbx.OutcomeError](result.Check())
	equal(errors.Unwrap(err), kind)
	return err.Error()
}

func all[T any](items *sbx.Iterator[T]) (list []T) {
	for items.Next() {
		list = append(list, items.Item())
	}
	succeed(items.Err())
	return list
}

func ids[T any](items *sbx.Iterator[T]) (list []string) {
	for _, item := range all(items) {
		list = append(list, reflect.Indirect(reflect.ValueOf(item)).FieldByName("ID").String())
	}
	return list
}

func sh(script string, arguments ...string) []string {
	return append([]string{"sh", "-c", script}, arguments...)
}

func shared(through *sbx.Client) *sbx.Sandbox {
	return must(through.GetSandbox(ctx, os.Getenv("SANDBOX")))
}

func run(box *sbx.Sandbox, command ...string) *sbx.Result { return must(box.Run(ctx, command, nil)) }
