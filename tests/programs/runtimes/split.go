// Spends three quarters of its time in heavy, and the rest in light. With an argument, it reads the
// clock instead.
package main

import (
	"os"
	"time"
)

//go:noinline
func heavy(x int) int {
	for i := 0; i < 30000; i++ { x = x*x + i } // hot
	return x
}

//go:noinline
func light(x int) int {
	for i := 0; i < 10000; i++ { x = x*x + i }
	return x
}

//go:noinline
func askTime() {
	for i := 0; i < 5000000; i++ {
		time.Now()
	}
}

func main() {
	if len(os.Args) > 1 {
		askTime()
		return
	}
	for i, x := 0, 1; i < 10000; i++ {
		x = light(heavy(x))
	}
}
