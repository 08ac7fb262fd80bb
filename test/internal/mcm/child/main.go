// Command child is MCM as a program of its own, so that it can be built with
// another version of MCM than the tests are. See the mcm062 target of the Makefile.
package main

import (
	"log"

	"github.com/workerkit/workerkit/test/internal/mcm"
)

func main() {
	mcm.RunIfChild()
	log.Fatal("The tests start this program: run make mcm062.")
}
