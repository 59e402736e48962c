-- name: echo_argument
return args.value
