// Posts each pair of arguments, a URL and a body, with the client's defaults.
package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
)

func main() {
	for i := 1; i < len(os.Args); i += 2 {
		// A reader of unknown length, which goes in chunks.
		body := io.MultiReader(strings.NewReader(os.Args[i+1]))
		response, err := http.Post(os.Args[i], "application/json", body)
		if err != nil {
			panic(err)
		}
		answer, _ := io.ReadAll(response.Body)
		response.Body.Close()
		fmt.Println(string(answer))
	}
}
