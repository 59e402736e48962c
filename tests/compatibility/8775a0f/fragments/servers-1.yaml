server: {redis: "8.8", postgres: "16"}
