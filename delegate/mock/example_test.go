package mock_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-logr/logr"
	"go.uber.org/mock/gomock"

	"github.com/workerkit/workerkit/actuator"
	"github.com/workerkit/workerkit/actuator/actuatortest"
	"github.com/workerkit/workerkit/delegate/mock"
)

// reporter stands in for a *testing.T.
type reporter struct{}

func (reporter) Errorf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (reporter) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

func Example() {
	mocks := gomock.NewController(reporter{})
	defer mocks.Finish()
	d, factory := mock.NewMockHookedDelegate(mocks), mock.NewMockFactory(mocks)
	factory.EXPECT().WorkerDelegate(gomock.Any(), gomock.Any(), gomock.Any()).Return(d, nil)
	d.EXPECT().PreDeleteHook(gomock.Any()).Return(errors.New("the placement group is in use"))

	a := actuator.New(actuatortest.NewSeed().Client(), factory)
	fmt.Println(a.Delete(context.Background(), logr.Discard(), actuatortest.NewWorker("acme"), nil))
	// Output: PreDeleteHook: the placement group is in use
}
