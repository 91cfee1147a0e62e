// Spends three quarters of its time in heavy, and the rest in light.
function heavy(x) {
    for (let i = 0; i < 30000; i++) x = (Math.imul(x, x) + i) | 0;
    return x;
}

function light(x) {
    for (let i = 0; i < 10000; i++) x = (Math.imul(x, x) + i) | 0;
    return x;
}

function main() {
    let x = 1;
    for (let i = 0; i < 12000; i++) x = light(heavy(x));
    console.log(x);
}

main();
