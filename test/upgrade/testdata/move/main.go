// This program runs Move. It is built in the source of the release.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/component"
	"github.com/workerkit/workerkit/internal/intercept"
)

var (
	from       = flag.String("from", "", "the source's kubeconfig")
	to         = flag.String("to", "", "the destination's kubeconfig")
	namespace  = flag.String("namespace", "", "the Worker's namespace in both")
	name       = flag.String("name", "", "the Worker's name")
	keepSource = flag.Bool("keep-source", false, "fail instead of deleting the source Worker")
)

func main() {
	flag.Parse()
	source, sourceErr := location(*from)
	destination, destinationErr := location(*to)
	err := errors.Join(sourceErr, destinationErr)
	if err == nil {
		_, err = component.Move(context.Background(), *name, source, destination)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func location(kubeconfig string) (component.Location, error) {
	file, err := clientcmd.LoadFromFile(kubeconfig)
	if err != nil {
		return component.Location{}, err
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if err != nil {
		return component.Location{}, err
	}
	config.QPS = -1
	scheme := runtime.NewScheme()
	if err := actuator.AddToScheme(scheme); err != nil {
		return component.Location{}, err
	}
	c, err := client.New(config, client.Options{Scheme: scheme})
	return component.Location{Namespace: *namespace, Client: intercept.Client(c, func(_ context.Context, call intercept.Call, do func() error) error {
		if *keepSource && call.Verb == "delete" && call.Kind == "Worker" {
			return errors.New("the source is kept")
		}
		return do()
	})}, err
}
