// Package intercept puts one function around every call of a client.
package intercept

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/workerkit/workerkit/internal/kube"
)

// Call describes an API call.
type Call struct {
	// Verb is get, list, create, update, patch, delete or deleteAllOf.
	Verb string
	// Kind, Namespace and Name say what is called on. A list has no name.
	Kind, Namespace, Name string
	// Subresource is "" for the object itself.
	Subresource string
}

// Writes reports whether the call may change something.
func (c Call) Writes() bool { return c.Verb != "get" && c.Verb != "list" }

func (c Call) String() string {
	return strings.Join(strings.Fields(fmt.Sprintln(c.Verb, c.Kind, c.Name, c.Subresource)), " ")
}

// Around decides on a call: do carries it out.
type Around func(ctx context.Context, call Call, do func() error) error

// Client returns c with around on all of its calls.
func Client(c client.Client, around Around) client.Client {
	return wrapper{Client: c, around: around}
}

type wrapper struct {
	client.Client
	around Around
}

func on(verb string, object client.Object, subresource string) Call {
	return Call{Verb: verb, Kind: kube.Kind(object), Namespace: object.GetNamespace(), Name: object.GetName(), Subresource: subresource}
}

func (w wrapper) Get(ctx context.Context, key client.ObjectKey, o client.Object, opts ...client.GetOption) error {
	call := Call{Verb: "get", Kind: kube.Kind(o), Namespace: key.Namespace, Name: key.Name}
	return w.around(ctx, call, func() error { return w.Client.Get(ctx, key, o, opts...) })
}

func (w wrapper) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	call := Call{Verb: "list", Kind: strings.TrimSuffix(kube.Kind(list), "List"), Namespace: new(client.ListOptions).ApplyOptions(opts).Namespace}
	return w.around(ctx, call, func() error { return w.Client.List(ctx, list, opts...) })
}

func (w wrapper) Create(ctx context.Context, o client.Object, opts ...client.CreateOption) error {
	return w.around(ctx, on("create", o, ""), func() error { return w.Client.Create(ctx, o, opts...) })
}

func (w wrapper) Update(ctx context.Context, o client.Object, opts ...client.UpdateOption) error {
	return w.around(ctx, on("update", o, ""), func() error { return w.Client.Update(ctx, o, opts...) })
}

func (w wrapper) Patch(ctx context.Context, o client.Object, patch client.Patch, opts ...client.PatchOption) error {
	return w.around(ctx, on("patch", o, ""), func() error { return w.Client.Patch(ctx, o, patch, opts...) })
}

func (w wrapper) Apply(ctx context.Context, config runtime.ApplyConfiguration, opts ...client.ApplyOption) error {
	return w.around(ctx, Call{Verb: "patch"}, func() error { return w.Client.Apply(ctx, config, opts...) })
}

func (w wrapper) Delete(ctx context.Context, o client.Object, opts ...client.DeleteOption) error {
	return w.around(ctx, on("delete", o, ""), func() error { return w.Client.Delete(ctx, o, opts...) })
}

func (w wrapper) DeleteAllOf(ctx context.Context, o client.Object, opts ...client.DeleteAllOfOption) error {
	return w.around(ctx, on("deleteAllOf", o, ""), func() error { return w.Client.DeleteAllOf(ctx, o, opts...) })
}

func (w wrapper) Status() client.SubResourceWriter {
	return subresource{SubResourceClient: w.Client.SubResource("status"), writer: w.Client.Status(), name: "status", around: w.around}
}

func (w wrapper) SubResource(name string) client.SubResourceClient {
	inner := w.Client.SubResource(name)
	return subresource{SubResourceClient: inner, writer: inner, name: name, around: w.around}
}

type subresource struct {
	client.SubResourceClient
	writer client.SubResourceWriter
	name   string
	around Around
}

func (s subresource) Update(ctx context.Context, o client.Object, opts ...client.SubResourceUpdateOption) error {
	return s.around(ctx, on("update", o, s.name), func() error { return s.writer.Update(ctx, o, opts...) })
}

func (s subresource) Patch(ctx context.Context, o client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
	return s.around(ctx, on("patch", o, s.name), func() error { return s.writer.Patch(ctx, o, patch, opts...) })
}
