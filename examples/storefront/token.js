// Prints a token that lasts an hour: TOKEN_SECRET="change me" node token.js NAME
import { sign } from "./members.js";

const claim = `${process.argv[2]}.${Math.floor(Date.now() / 1000) + 3600}`;
console.log(`${claim}.${sign(claim)}`);
