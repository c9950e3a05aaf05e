// Prints the exported names of the Go package in the folder given, with their fields and methods.
// A type that programs can compare is also printed as NAME==.
package main

import (
	"fmt"
	"go/ast"
	"go/doc"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"log"
	"os"
)

func printDeclarations(functions []*doc.Func, constants, variables []*doc.Value) {
	for _, function := range functions {
		fmt.Println(function.Name)
	}
	for _, value := range append(constants, variables...) {
		for _, name := range value.Names {
			if token.IsExported(name) {
				fmt.Println(name)
			}
		}
	}
}

func printFields(owner *doc.Type) {
	structure, isStructure := owner.Decl.Specs[0].(*ast.TypeSpec).Type.(*ast.StructType)
	if !isStructure {
		return
	}
	for _, field := range structure.Fields.List {
		if len(field.Names) == 0 {
			fmt.Println(owner.Name + "." + types.ExprString(field.Type))
		}
		for _, name := range field.Names {
			fmt.Println(owner.Name + "." + name.Name)
		}
	}
}

func printComparableTypes(positions *token.FileSet, sdk *ast.Package) {
	var files []*ast.File
	for _, file := range sdk.Files {
		files = append(files, file)
	}
	// An error in one function must not hide the types, so errors are passed over.
	config := types.Config{Importer: importer.ForCompiler(positions, "source", nil), IgnoreFuncBodies: true, Error: func(error) {}}
	checked, _ := config.Check("sbx", positions, files, nil)
	for _, name := range checked.Scope().Names() {
		each, isType := checked.Scope().Lookup(name).(*types.TypeName)
		if isType && each.Exported() && types.Comparable(each.Type()) && !hasHiddenField(each.Type()) {
			fmt.Println(name + "==")
		}
	}
}

// hasHiddenField tells a handle, which programs hold by a pointer, from a plain value.
func hasHiddenField(each types.Type) bool {
	structure, isStructure := each.Underlying().(*types.Struct)
	for i := 0; isStructure && i < structure.NumFields(); i++ {
		if !structure.Field(i).Exported() {
			return true
		}
	}
	return false
}

func main() {
	positions := token.NewFileSet()
	packages, err := parser.ParseDir(positions, os.Args[1], nil, 0)
	if err != nil {
		log.Fatal(err)
	}
	printComparableTypes(positions, packages["sbx"])
	// go/doc leaves out what is not exported.
	sdk := doc.New(packages["sbx"], "sbx", doc.AllMethods)
	printDeclarations(sdk.Funcs, sdk.Consts, sdk.Vars)
	for _, each := range sdk.Types {
		fmt.Println(each.Name)
		printDeclarations(each.Funcs, each.Consts, each.Vars)
		printFields(each)
		for _, method := range each.Methods {
			fmt.Println(each.Name + "." + method.Name)
		}
	}
}
