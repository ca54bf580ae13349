//go:build !linux

package main

func runIfInSandbox() {}
